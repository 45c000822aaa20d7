-- | Kinds of trouble that users have.
module Scenarios (tests, fillDevice, fillDeviceArgument) where

import Accelerate.Monitor
import Control.Concurrent
import Control.Exception
import Control.Monad (foldM, forM_, replicateM_, when)
import Data.IORef
import Data.List (isInfixOf, isSuffixOf)
import Foreign
import Foreign.C (CString, withCString)
import Support
import System.Environment (getExecutablePath)
import System.Exit (ExitCode (..))
import System.IO.Unsafe (unsafePerformIO)
import System.Mem (performGC)
import System.Process (readProcessWithExitCode)
import Test.Tasty
import Test.Tasty.HUnit

foreign import ccall "abort" abort :: IO ()

foreign import ccall "accmon_pool" poolHandle :: CString -> IO Word32

foreign import ccall "&accmon_pool_clear" clearing :: FinalizerPtr ()

tests :: TestTree
tests =
  testGroup
    "scenarios"
    [ testCase "a lazy accumulator shows in a diff, at its call site" lazyAccumulator
    , testCase "late finalizers pass the leak check" lateFinalizers
    , testCase "a leak fails it, by name, and earlier garbage does not hide it" realLeak
    , testCase "a nursery is not a leak" cachedBlocks
    , testCase "a tracked pointer's free is reported before it is made" reportsFirst
    , testCase "a watermark gets finalizers run while the heap is idle" watermarkCollects
    , testCase "a full device names its holders before the program aborts" fullDevice
    , testCase "in use, cached and the driver's total are apart" driverBytes
    ]

lazyAccumulator :: Assertion
lazyAccumulator = do
  let settled = performGC >> performGC >> takeSnapshot
      firstByte array = unsafePerformIO (withForeignPtr array peek) :: Word8
      line = thisLine + 2
      oneRound unread _ = do
        array <- mallocTrackedBytes mebibyte
        withForeignPtr array (`poke` 1)
        pure (firstByte array : unread)
  afterTen <- foldM oneRound [] [1 .. 10 :: Int]
  early <- settled
  afterHundred <- foldM oneRound afterTen [11 .. 100 :: Int]
  late <- settled
  case holdersIn "local" (diffSnapshots early late) of
    [Holder _ _ (Just site) bytes blocks] -> do
      (bytes, blocks, siteLine site) @?= (90 * mebibyte, 90, line)
      assertBool (siteFile site) ("Scenarios.hs" `isSuffixOf` siteFile site)
    holders -> assertFailure (show holders)
  sum afterHundred @?= 100

lateFinalizers :: Assertion
lateFinalizers = do
  pool <- namedPool "late"
  withLeakCheck . forM_ [1 .. 100] $ \n -> do
    host <- mallocTrackedBytes mebibyte
    -- Each finalizer is slow, and keeps another pointer alive until it has run.
    newTrackedForeignPtrIO pool (threadDelay 2000 >> touchForeignPtr host) (address n) mebibyte
  stats <- poolStats pool
  (liveBytes stats, totalBytes stats) @?= (0, 100 * mebibyte)

realLeak :: Assertion
realLeak = do
  kept <- newIORef []
  let make = withLabel "for\ESCgotten" (mallocTrackedBytes 1000)
  replicateM_ 5 make
  outcome <- try . withLeakCheck $ replicateM_ 3 (make >>= \array -> modifyIORef kept (array :))
  readIORef kept >>= mapM_ finalizeForeignPtr
  case outcome of
    Left leaks@(Leaks [holder]) -> do
      (holderBytes holder, holderBlocks holder) @?= (3000, 3)
      assertBool (show leaks) ("3000 bytes in 3 blocks of local: for\\ESCgotten at " `isInfixOf` show leaks)
    _ -> assertFailure (show outcome)

cachedBlocks :: Assertion
cachedBlocks = do
  nursery <- nurseryOf =<< namedPool "caching"
  change <- changeDuring (withLeakCheck (recordAlloc nursery nullPtr 64))
  (liveIn "caching/nursery" change, bytesAllocatedRemote (snapshotCounters change)) @?= (64, 0)

reportsFirst :: Assertion
reportsFirst = do
  pool <- namedPool "order"
  seen <- newEmptyMVar
  newTrackedForeignPtrIO pool (poolStats pool >>= putMVar seen . liveBytes) (address 1) 8 >>= finalizeForeignPtr
  takeMVar seen >>= (@?= 0)
  -- This C finalizer clears the pool, so a report that came after it would be unmatched.
  raw <- withCString "order" poolHandle
  change <- changeDuring (newTrackedForeignPtr pool clearing (address (fromIntegral raw)) 8 >>= finalizeForeignPtr)
  (liveIn "order" change, unmatchedFrees (snapshotAnomalies change)) @?= (0, 0)

watermarkCollects :: Assertion
watermarkCollects = do
  pool <- namedPool "filling"
  collections <- newIORef (0 :: Int)
  let level = 800 * mebibyte
      waitForRoom = do
        live <- liveBytes <$> poolStats pool
        when (live > fromIntegral level) $ do
          -- Like a retried allocation, this fires a watermark that has just been armed again.
          recordAlloc pool nullPtr 0 >> recordFree pool nullPtr
          threadDelay 1000 >> waitForRoom
  withWatermark pool level (modifyIORef collections (+ 1) >> performGC) . forM_ [1 .. 50] $ \n ->
    newTrackedForeignPtrIO pool (pure ()) (address n) (100 * mebibyte) >> waitForRoom
  stats <- poolStats pool
  assertBool (show stats) (peakBytes stats <= 900 * mebibyte && totalBytes stats == 5000 * mebibyte)
  readIORef collections >>= assertBool "the handler never ran" . (> 0)

fillDeviceArgument :: String
fillDeviceArgument = "--fill-device"

fillDevice :: IO ()
fillDevice = do
  pool <- namedPool "gpu0"
  forM_ (zip [1 ..] ["weights", "gradients"]) $ \(n, name) -> withLabel name (recordAlloc pool (address n) (400 * mebibyte))
  recordOutOfMemory pool (400 * mebibyte)
  abort

fullDevice :: Assertion
fullDevice = do
  self <- getExecutablePath
  (status, _, errors) <- readProcessWithExitCode "sh" ["-c", "ulimit -c 0; exec \"$0\" \"$1\"", self, fillDeviceArgument] ""
  status @?= ExitFailure (-6)
  forM_ ["gpu0", "weights", "gradients", "Scenarios.hs"] $ \part -> assertBool errors (part `isInfixOf` errors)

driverBytes :: Assertion
driverBytes = do
  pool <- namedPool "big"
  nursery <- nurseryOf pool
  change <- changeDuring $ do
    recordAlloc pool nullPtr 1 >> recordAlloc nursery nullPtr 2 >> recordDriverBytes pool 8
    recordCopyToDevice 3 >> recordCopyFromDevice 4 >> recordDeviceGC
  map (`liveIn` change) ["big", "big/nursery", "big/driver"] @?= [1, 2, 8]
  snapshotCounters change @?= Counters 0 1 3 4 0 1 0
