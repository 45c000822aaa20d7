module Watches (tests) where

import Accelerate.Monitor
import Accelerate.Monitor.Profile (local_memory_alloc, local_memory_free)
import Control.Concurrent
import Control.Exception
import Control.Monad (forM_, forever, replicateM_, unless, when)
import Data.IORef
import Foreign
import Support
import System.Mem (performGC)
import Test.Tasty
import Test.Tasty.HUnit

tests :: TestTree
tests =
  testGroup
    "scopes and watermarks"
    [ testCase "nested scopes have their own peak, total and net" nestedScopes
    , testCase "an exception closes them" noneLeftOpen
    , testCase "a watermark fires above its level, and again" firing
    , testCase "a handler's exception reaches the caller" failingHandler
    , testCase "a blocking watermark keeps dropped blocks at its level" $ forM_ [False, True] blocking
    , testCase "a blocking handler may allocate, and throw" reentering
    , testCase "blocks from elsewhere reach a blocking watermark when asked" asking
    , testCase "an arena frees the blocks that begin in a range" rewinding
    , testCase "a negative level is refused" $ refusedAs BadArgument (withWatermark localPool (-1) (pure ()) (pure ()))
    , testCase "a negative size is refused" $
        try (mallocTrackedBytes (-1) :: IO (ForeignPtr ())) >>= either ignore (const (assertFailure "it was accepted"))
    ]
  where
    ignore :: IOException -> IO ()
    ignore _ = pure ()

nestedScopes :: Assertion
nestedScopes = do
  pool <- namedPool "scopes"
  recordAlloc pool (address 1) 1000
  (inner, outer) <- measure pool $ do
    recordAlloc pool (address 2) 100 >> recordFree pool (address 2)
    recordAlloc pool (address 3) 10
    snd <$> measure pool (recordAlloc pool (address 4) 1 >> recordFree pool (address 3))
  (inner, outer) @?= (Usage 1 1 (-9), Usage 100 111 1)
  poolStats pool >>= (@?= 1100) . peakBytes

noneLeftOpen :: Assertion
noneLeftOpen = do
  pool <- namedPool "reopened"
  let pastTheLimit = 5000
  replicateM_ pastTheLimit $
    withWatermark pool 0 (pure ()) (fst <$> measure pool (throwIO Overflow)) `catch` (@?= Overflow)

firing :: Assertion
firing = do
  pool <- namedPool "watermark"
  fired <- newEmptyMVar
  count <- newIORef (0 :: Int)
  withWatermark pool 100 (modifyIORef count (+ 1) >> putMVar fired ()) $ do
    recordAlloc pool (address 0) 100
    threadDelay 50000
    readIORef count >>= (@?= 0)
    forM_ [1 .. 3] $ \n ->
      -- An allocation that comes before the handler has returned does not count.
      let provoke = recordAlloc pool (address n) 1 >> recordFree pool (address n) >> threadDelay 1000
       in bracket (forkIO (forever provoke)) killThread (const (takeMVar fired))

failingHandler :: Assertion
failingHandler = do
  pool <- namedPool "failing handler"
  outcome <- try . withWatermark pool 0 (throwIO Overflow) $ recordAlloc pool nullPtr 1 >> threadDelay 100000000
  outcome @?= Left Overflow

blocking :: Bool -> Assertion
blocking inHaskell = do
  pool <- namedPool ("blocking " ++ show inHaskell)
  let track ptr
        | inHaskell = newTrackedForeignPtrIO pool (free ptr) ptr 10
        | otherwise = newTrackedForeignPtr pool finalizerFree ptr 10
      -- On two capabilities, Haskell finalizers may run beside this thread.
      collect = performGC >> when inHaskell (waitUntil ((<= 100) . liveBytes <$> poolStats pool))
  (_, usage) <- measure pool (withBlockingWatermark pool 100 collect (replicateM_ 200 (mallocBytes 1 >>= track)))
  usagePeak usage @?= 110
  where
    waitUntil done = done >>= (`unless` (yield >> waitUntil done))

reentering :: Assertion
reentering = do
  pool <- namedPool "reentered"
  let handler = recordAlloc pool (address 2) 1 >> throwIO Overflow
  outcome <- try (withBlockingWatermark pool 0 handler (recordAlloc pool (address 1) 1))
  outcome @?= Left Overflow
  poolStats pool >>= (@?= 2) . liveBlocks

asking :: Assertion
asking = do
  runs <- newIORef (0 :: Int)
  let block = address 0x77
      petabyte = 2 ^ (50 :: Int)
  withBlockingWatermark localPool petabyte (modifyIORef runs (+ 1) >> local_memory_free block) $ do
    local_memory_alloc block (petabyte + 1)
    readIORef runs >>= (@?= 0)
    checkWatermarks >> checkWatermarks
  readIORef runs >>= (@?= 1)

rewinding :: Assertion
rewinding = do
  pool <- namedPool "arena"
  forM_ [0, 100, 200, 300] $ \start -> recordAlloc pool (address start) 100
  (freed, usage) <- measure pool (recordFreeRange pool (address 100) 200)
  (freed, usageNet usage) @?= (2, -200)
