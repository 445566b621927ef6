module Main (main) where

import Control.Exception (handle, try)
import Foreign (castPtr, withArrayLen)
import Foreign.C (CUChar)
import GHC.Foreign (peekCStringLen)
import PPAML.Tracer
import System.Exit (ExitCode (..), exitWith)
import System.IO (hPutStrLn, stderr, utf8)

decode :: String -> IO String
decode field = withArrayLen (bytes (drop 1 field)) $ \count array -> peekCStringLen utf8 (castPtr array, count)
  where
    bytes (high : low : rest) = read ['0', 'x', high, low] : bytes rest
    bytes _ = [] :: [CUChar]

perform :: TracerHandle -> [Span] -> [[String]] -> IO ()
perform tracer spans ([operation, hexName, number, kind, hexText] : rest) = do
  [name, text] <- mapM decode [hexName, hexText]
  key <- newKey tracer "key"
  let values = [value | (match, value) <- choices, match == kind]
      choices = [("int", IntValue key (read text)), ("float", FloatValue key (read text)), ("text", TextValue key text)]
      start = 1000000000000000000
  result <- try . withPhase tracer name $ \phase -> case operation of
    "start" -> [] <$ startPhase phase values
    "stop" -> [] <$ stopPhase phase values
    "begin" -> pure <$> beginSpan phase (Just "spans") values
    "end" -> [] <$ endSpan (spans !! read number) values
    "record" -> [] <$ recordCall phase "past" Epoch (start, start + fromInteger (read number)) values
    "sample" -> [] <$ (newCounter tracer name >>= (`sampleCounter` read text))
    _ -> pure []
  putStrLn (either (const "error") (const "ok") (result :: Either OTFWriterException [Span]))
  (if operation == "lane" then withLane tracer name else id) (perform tracer (spans ++ concat result) rest)
perform _ _ _ = pure ()

main :: IO ()
main = handle cannotOpen . withTracer' $ \tracer -> getContents >>= perform tracer [] . map words . lines
  where
    cannotOpen (OTFWriterInitializationFailure message) = hPutStrLn stderr message >> exitWith (ExitFailure 3)
