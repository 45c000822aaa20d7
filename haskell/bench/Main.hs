{-# LANGUAGE BangPatterns #-}

-- | An alloc and free pair from Haskell beside the same pair from C, with 1,000
-- blocks live. Cases take turns, and each keeps its best round.
module Main (main) where

import Accelerate.Monitor
import Accelerate.Monitor.Profile
import Control.Monad (forM, forM_, replicateM, unless, when)
import Data.List (transpose)
import Foreign
import Foreign.C (CString, withCString)
import System.Exit (die)
import System.Mem (getAllocationCounter)
import Text.Printf (printf)

foreign import ccall unsafe "pairs_in_c" pairsInC :: CString -> Int -> Int -> IO ()

foreign import ccall unsafe "named_pairs_in_c" namedPairsInC :: CString -> Int -> Int -> IO ()

foreign import ccall unsafe "thread_nanoseconds" threadNanoseconds :: IO Int64

pairs, live :: Int
pairs = 500000
live = 1000

address :: Int -> Ptr ()
address block = nullPtr `plusPtr` (block * 64)

churn :: (Ptr () -> IO ()) -> (Ptr () -> IO ()) -> IO ()
churn enter leave = from live
  where
    from block = when (block < live + pairs) $ enter (address block) >> leave (address (block - live)) >> from (block + 1)
{-# INLINE churn #-}

-- | The first of each group is its peer in C.
cases :: CString -> MemoryPool -> Label -> [[(String, IO ())]]
cases !name !pool !weights =
  [ [ ("C, by pool name", pairsInC name pairs live)
    , ("  Profile", byName)
    , ("  Profile, inside withLabel", withLabel "scope" byName)
    ]
  , [ ("C, with a label and a call site", namedPairsInC name pairs live)
    , ("  recordAllocAs", churn (\ptr -> recordAllocAs weights pool ptr 64) (recordFree pool))
    ]
  ]
  where
    byName = churn (\ptr -> remote_memory_alloc name ptr 64) (remote_memory_free name)

-- | Nanoseconds and heap bytes for each pair.
timeRound :: MemoryPool -> IO () -> IO (Double, Double)
timeRound pool action = do
  clearPool pool
  forM_ [0 .. live - 1] $ \block -> recordAlloc pool (address block) 64
  heapBefore <- getAllocationCounter
  start <- threadNanoseconds
  action
  end <- threadNanoseconds
  heapAfter <- getAllocationCounter
  let each amount = fromIntegral amount / fromIntegral pairs
  pure (each (end - start), each (heapBefore - heapAfter))

main :: IO ()
main = withCString "gpu0" $ \name -> do
  pool <- namedPool "gpu0"
  printf "%-34s %8s %8s %12s\n" "an alloc and free pair" "ns" "over C" "heap bytes"
  forM_ (cases name pool (makeLabel "weights")) $ \group -> do
    best <- map minimum . transpose <$> replicateM 20 (forM group (timeRound pool . snd))
    forM_ (zip group best) $ \((title, _), (time, heap)) ->
      printf "%-34s %8.1f %+8.1f %12.2f\n" title time (time - sum (map fst (take 1 best))) heap
  anomalies <- allAnomalies . snapshotAnomalies <$> takeSnapshot
  unless (null anomalies) $ die ("the benchmark is wrong: " ++ show anomalies)
