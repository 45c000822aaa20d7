-- | Foreign blocks that are kept, dropped or watched. The arguments pick the case,
-- and say whether the finalizers are in @c@ or in @haskell@.
module Main (main) where

import Accelerate.Monitor
import Control.Monad (forM, forM_, replicateM_, unless, when)
import qualified Data.ByteString as ByteString
import Foreign
import System.Environment (getArgs)
import System.Exit (die)
import System.Mem (performMajorGC)

mebibyte :: Int
mebibyte = 1024 * 1024

-- | Says that it is 4 MiB.
tensor :: String -> MemoryPool -> IO (ForeignPtr ())
tensor finalizers pool = withLabel "tensor" $ do
  ptr <- mallocBytes 1
  if finalizers == "c"
    then newTrackedForeignPtr pool finalizerFree ptr (4 * mebibyte)
    else newTrackedForeignPtrIO pool (free ptr) ptr (4 * mebibyte)

main :: IO ()
main = do
  [name, finalizers] <- getArgs
  pool <- namedPool "gpu0"
  let make = tensor finalizers pool
      step n = make <* when (n `mod` 10 == (0 :: Int)) performMajorGC
  case name of
    "kept" -> forM [1 .. 100] step >>= mapM_ touchForeignPtr
    "dropped" -> forM_ [1 .. 105] step
    "uncollected" -> replicateM_ 100 make
    "watched" -> do
      (_, usage) <- measure pool (withWatermark pool (64 * mebibyte) performMajorGC (replicateM_ 200 make))
      unless (usagePeak usage <= fromIntegral (80 * mebibyte)) $ die ("the handler ran late: " ++ show usage)
    "snapshot" -> snapshot
    _ -> die "no such case"

snapshot :: IO ()
snapshot = do
  let big = ByteString.replicate (64 * mebibyte) 1
  big `seq` performMajorGC
  taken <- takeSnapshot
  case snapshotResident taken of
    Just (ResidentMemory total (Just live) (Just slack) (Just inUse) (Just spare) files other)
      | live >= fromIntegral (ByteString.length big) && total == sum [live, slack, inUse, spare, files, other] -> pure ()
    wrong -> die (show (wrong, snapshotUnmeasured taken))
  unless (any (\it -> gaugeCounter it == "major_gcs" && gaugeValue it >= 1) (snapshotGauges taken)) $ die "no major GC"
  print (ByteString.count 1 big)
