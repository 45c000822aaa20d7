-- | The modules that stand in for Accelerate's.
module Hooks (tests) where

import Accelerate.Monitor
import Accelerate.Monitor.Profile
import Accelerate.Monitor.Tracy
import Control.Monad (forM_, when)
import qualified Data.ByteString.Char8 as Bytes
import Foreign
import Foreign.C
import Support
import System.Mem (getAllocationCounter, performGC)
import Test.Tasty
import Test.Tasty.HUnit

foreign import ccall "&__num_evictions" evictionCounter :: Ptr Int64

tests :: TestTree
tests =
  testGroup
    "hooks"
    [ testCase "each moves its own counters and pools" everyHook
    , testCase "Tracy's memory calls move pools and no counter" tracyMemory
    , testCase "Tracy's other calls do nothing while it is off" tracyOff
    , testCase "misuse is counted" misuse
    , testCase "a counter's symbol is its value" rawCounter
    , testCase "a pair allocates nothing on the heap" noAllocation
    , testCase "the JSON snapshot is whole" json
    ]

everyHook :: Assertion
everyHook = withCString "hooks" $ \pool -> do
  performGC >> performGC
  change <- changeDuring $ do
    local_memory_alloc (address 1) 1 >> local_memory_alloc (address 2) 2 >> local_memory_free (address 1)
    forM_ [1 .. 4] $ \n -> remote_memory_alloc pool (address n) (10 * n)
    remote_memory_alloc_keyed pool (address 5) 50 7
    remote_memory_free pool (address 1)
    remote_memory_evict pool (address 2) 20
    remote_memory_evict_no_copy pool (address 3) 30
    remote_memory_alloc_nursery (address 1) 5 >> remote_memory_alloc_nursery (address 2) 6
    remote_memory_free_nursery (address 1)
    memcpy_to_remote 1000 >> memcpy_from_remote 2000 >> emit_remote_gc
  snapshotCounters change @?= Counters 3 150 1000 2020 50 1 2
  map (`liveIn` change) ["local", "hooks", "nursery"] @?= [2, 90, 6]
  allAnomalies (snapshotAnomalies change) @?= []
  local_memory_free (address 2)

tracyMemory :: Assertion
tracyMemory = withCString "tracy" $ \pool -> do
  change <- changeDuring $ do
    emit_memory_alloc (address 1) 1 0 >> emit_memory_alloc (address 2) 2 0 >> emit_memory_free (address 1) 0
    emit_memory_alloc_named (address 1) 4 0 pool >> emit_memory_alloc_named (address 2) 8 0 pool
    emit_memory_free_named (address 1) 0 pool
  snapshotCounters change @?= Counters 0 0 0 0 0 0 0
  map (`liveIn` change) ["local", "tracy"] @?= [2, 8]
  emit_memory_free (address 2) 0

tracyOff :: Assertion
tracyOff = withCString "text" $ \text -> do
  change <- changeDuring $ do
    zone <- alloc_srcloc 1 text 4 text 4 >>= (`emit_zone_begin` 1)
    zone @?= 0
    emit_zone_text zone text 4 >> emit_zone_end zone >> emit_plot text 1 >> emit_frame_mark nullPtr
    shutdown_profiler
    withZone (error "the name was evaluated") (pure 'x') >>= (@?= 'x')
  allAnomalies (snapshotAnomalies change) @?= []
  viewerAttached >>= (@?= False)

misuse :: Assertion
misuse = do
  pool <- namedPool "misuse"
  change <- changeDuring $ do
    recordFree pool (address 1)
    forM_ [1 .. 3] (recordAlloc pool (address 1))
    recordAlloc pool (address 2) (-1)
    remote_memory_alloc nullPtr (address 2) 1
    remote_memory_alloc_keyed nullPtr (address 2) 1 1
  snapshotAnomalies change @?= Anomalies 1 2 3 0 [("unmatched_frees", 1), ("double_allocs", 2), ("bad_arguments", 3)]
  liveIn "misuse" change @?= 3

rawCounter :: Assertion
rawCounter = do
  poke evictionCounter 41
  withCString "raw" $ \pool -> remote_memory_alloc pool nullPtr 1 >> remote_memory_evict pool nullPtr 1
  peek evictionCounter >>= (@?= 42)
  takeSnapshot >>= (@?= 42) . numEvictions . snapshotCounters

noAllocation :: Assertion
noAllocation = withCString "cheap" $ \name -> do
  pool <- namedPool "cheap"
  let rounds = 100000
      weights = makeLabel "weights"
  before <- getAllocationCounter
  withLabel "scope" . countDown rounds $ \n -> do
    local_memory_alloc (address n) 8 >> local_memory_free (address n)
    remote_memory_alloc name (address n) 8 >> remote_memory_free name (address n)
    recordAllocAs (weights `withKey` fromIntegral n) pool (address n) 8 >> recordFree pool (address n)
  allocated <- (before -) <$> getAllocationCounter
  assertBool (show allocated ++ " bytes were allocated") (allocated < fromIntegral rounds)
  where
    -- Unlike a list, this allocates nothing itself.
    countDown from body = let go n = when (n > 0) (body n >> go (n - 1)) in go from

json :: Assertion
json = do
  pool <- namedPool "j\233son"
  text <- snapshotJson <$> changeDuring (recordAlloc pool nullPtr 123456789)
  forM_ ["\"j\195\169son\"", "123456789"] $ \part -> assertBool part (Bytes.pack part `Bytes.isInfixOf` text)
  Bytes.last (Bytes.filter (/= '\n') text) @?= '}'
