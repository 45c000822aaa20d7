-- | Knows nothing of the monitor. Each small string that it keeps pins a block of dead ones.
module Main (main) where

import Control.Exception (evaluate)
import Control.Monad (forM, forM_)
import qualified Data.ByteString as ByteString
import System.Mem (performMajorGC)

main :: IO ()
main = do
  kept <- forM [1 .. 20000 :: Int] $ \n -> do
    forM_ [997 .. 1000] $ \size -> evaluate (ByteString.replicate size (fromIntegral n))
    evaluate (ByteString.replicate 8 (fromIntegral n))
  performMajorGC
  print (sum (map (ByteString.count 1) kept))
