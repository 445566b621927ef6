// WebPPL has no declarations of its own.
declare module 'webppl';
