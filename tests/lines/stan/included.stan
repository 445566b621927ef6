vector curved(vector x, real power) {
  return exp(power * sin(x)); // in curve
}
