-- | Keeps lazy zlib streams that were only begun. Both functions are inlined into main.
module Streams (main) where

import Codec.Compression.Zlib
import Control.Exception (evaluate)
import Control.Monad (forM, when)
import qualified Data.ByteString.Lazy as L

squeeze :: Int -> L.ByteString
squeeze n = compressWith defaultCompressParams {compressBufferSize = 16} (L.pack (map fromIntegral [n .. n + 200]))

measure :: Int -> IO ()
measure n = do
  size <- evaluate (L.length (squeeze (n + 1)))
  when (size == 0) (fail "empty")

preview :: Int -> IO L.ByteString
preview n = do
  let packed = squeeze n
  when (L.head packed == 0) (fail "no header")
  pure packed

main :: IO ()
main = do
  begun <- forM [1 .. 100] $ \n -> measure n >> preview n
  print (sum (map L.length begun))
