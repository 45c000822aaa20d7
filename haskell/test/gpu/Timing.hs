-- | The event cache and timed work, on whichever test driver the rig library was built for.
module Main (main) where

import Accelerate.Monitor
import Accelerate.Monitor.Gpu.Events
import Accelerate.Monitor.Gpu.Timing
import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Data.List (nub)
import Foreign hiding (void)
import Foreign.C
import System.Environment (getArgs)
import Test.Tasty
import Test.Tasty.HUnit
import Test.Tasty.Runners (NumThreads (..))

foreign import ccall "rig_open" openRig :: IO CInt
foreign import ccall "rig_context" rigContext :: IO (Ptr ())
foreign import ccall "rig_device" rigDevice :: IO (Ptr ())
foreign import ccall "rig_queue" rigQueue :: IO (Ptr ())
foreign import ccall "rig_kernel" rigKernel :: Ptr Word64 -> IO (Ptr ())
foreign import ccall "rig_hold" hold :: Bool -> IO ()
foreign import ccall "rig_last_width" lastWidth :: IO CUInt
foreign import ccall "rig_use_descriptors" useDescriptors :: IO ()
foreign import ccall "rig_events_alive" eventsAlive :: IO CLong

main :: IO ()
main = do
  api <- openRig
  [context, device, stream] <- sequence [rigContext, rigDevice, rigQueue]
  let (owner, queue) = case api of
        1 -> (CudaContext context, CudaStream stream)
        2 -> (HipDevice (context `minusPtr` nullPtr), HipStream stream)
        _ -> (LevelZeroContext context, LevelZeroList context device stream)
  arguments <- getArgs
  case arguments of
    ["exit"] -> exitWithCallbacksPending queue
    ["descriptors"] -> useDescriptors >> replicateM_ 2 (heardOf (\timing -> launch queue timing 1000) >>= (@?= [1]) . microseconds >> threadDelay 1000)
    _ -> defaultMain . localOption (NumThreads 1) . testGroup "GPU" $ timingTests queue ++ optionTests queue ++ eventTests owner queue

-- | Their results arrive while GHC's runtime shuts down, and after.
exitWithCallbacksPending :: GpuQueue -> IO ()
exitWithCallbacksPending queue = replicateM_ 2000 (launch queue (timedAs "late") {onResult = Just (const yield)} 50000)

patience :: Word64
patience = 100000000000

launchBlocks :: Word32 -> GpuQueue -> Timing -> Word64 -> IO ()
launchBlocks blocks queue timing ns = withArray [ns, 0, 0] $ \probe -> do
  kernel <- rigKernel probe
  let launchWith arguments = launchKernel queue timing (kernelLaunch kernel (blocks, 3, 4) (5, 6, 7) arguments) {launchSharedBytes = 8}
  case queue of
    LevelZeroList {} -> appendKernel queue timing (kernelAppend kernel (blocks, 3, 4))
    _ | even ns -> launchWith (ArgumentBuffer (castPtr probe) 24)
      | otherwise -> withArray [probe `plusPtr` offset | offset <- [0, 8, 16]] (launchWith . ArgumentPointers)

launch :: GpuQueue -> Timing -> Word64 -> IO ()
launch = launchBlocks 2

-- | Queues the work while the device is held, so that its times are exact, and gives what was heard.
heardOf :: (Timing -> IO a) -> IO [TimingResult]
heardOf work = do
  heard <- newIORef []
  _ <- bracket_ (hold True) (hold False) $
    work (timedAs "λ") {onResult = Just (\result -> atomicModifyIORef' heard (\earlier -> (result : earlier, ())))}
  assertBool "flushed" =<< flushTimings patience
  reverse <$> readIORef heard

microseconds :: [TimingResult] -> [Word64]
microseconds results = [(spanDurationNs time + 500) `div` 1000 | Timed time <- results]

failsWith :: ErrorKind -> IO a -> IO ()
failsWith kind action = (Left kind @=?) . either (Left . errorKind) (const (Right ())) =<< try action

timingTests :: GpuQueue -> [TestTree]
timingTests queue =
  [ testCase "with no view and no callback, no events are made" $ do
      withGpuZone queue "unseen" (launch queue (timedAs "unseen") 1000 >> pure 'x') >>= (@?= 'x')
      eventsAlive >>= (@?= 0)
  , testCase "launches are timed, and reach the table" $ do
      heard <- heardOf $ \timing -> mapM_ (launch queue timing) [100000, 200001]
      microseconds heard @?= [100, 200]
      rows <- snapshotKernels <$> takeSnapshot
      [(kernelName row, kernelCount row) | row <- rows] @?= [("λ", 2)]
  , testCase "a zone ends when its action throws" $ do
      heard <- heardOf $ \timing ->
        try (withGpuZoneAs queue timing (launch queue (timedAs "") 300000 >> throwIO Overflow)) >>= (@?= (Left Overflow :: Either ArithException ()))
      microseconds heard @?= [300]
  , testCase "a zone ends when its thread is killed" $ do
      heard <- heardOf $ \timing -> do
        (inside, over) <- (,) <$> newEmptyMVar <*> newEmptyMVar
        let work = launch queue (timedAs "") 400000 >> putMVar inside () >> threadDelay maxBound
        thread <- forkFinally (withGpuZoneAs queue timing work) (const (putMVar over ()))
        takeMVar inside >> killThread thread >> takeMVar over
      microseconds heard @?= [400]
  , testCase "a zone forks no thread, and one thread runs every callback" $ do
      threads <- newIORef []
      let note _ = myThreadId >>= \thread -> atomicModifyIORef' threads (\seen -> (thread : seen, ()))
          threadNumber = read . last . words . show <$> forkIO (pure ()) :: IO Int
      before <- threadNumber
      replicateM_ 1000 (withGpuZoneAs queue (timedAs "many") {onResult = Just note} (pure ()))
      forked <- subtract before <$> threadNumber
      assertBool "flushed" =<< flushTimings patience
      seen <- readIORef threads
      (length seen, length (nub seen)) @?= (1000, 1)
      assertBool (show forked ++ " threads") (forked < 500)
  , testCase "a wait calls back on the caller's thread, and may run out" $ do
      caller <- myThreadId
      heard <- newIORef Nothing
      let note result = myThreadId >>= \thread -> writeIORef heard (Just (thread, microseconds [result] >= [500]))
      launch queue (timedAs "waited") {onResult = Just note, waitNs = patience} 500000
      readIORef heard >>= (@?= Just (caller, True))
      late <- heardOf $ \timing -> failsWith TimedOut (launch queue timing {waitNs = 1000000} 1000)
      late @?= [TimingFailed TimedOut 0]
  , testCase "a failed launch throws the vendor's error" $ do
      heard <- heardOf $ \timing -> failsWith VendorError (launchBlocks 0 queue timing 1000)
      [kind | TimingFailed kind code <- heard, code /= 0] @?= [VendorError]
  , testCase "one in N is timed" $ do
      heard <- heardOf $ \timing -> replicateM_ 64 (launch queue timing {oneIn = 16} 1000)
      ([spanWeight time | Timed time <- heard], length (filter (== NotTimed) heard)) @?= (replicate 4 16, 60)
  , testCase "a callback that throws does not stop the others" $ do
      heard <- heardOf $ \timing -> do
        launch queue timing {onResult = Just (const (throwIO (ErrorCall "this message is expected")))} 1000
        launch queue timing 2000
      microseconds heard @?= [2]
  ]

optionTests :: GpuQueue -> [TestTree]
optionTests LevelZeroList {} = []
optionTests queue =
  [ testCase "a launch may be sized in work-items" $ do
      launchWith plainLaunch {workItems = Just (45, 18, 28)} (timedAs "")
      lastWidth >>= (@?= 9)
      failsWith BadArgument (launchWith plainLaunch {workItems = Just (43, 18, 28)} (timedAs ""))
  , testCase "a callback may have the events, and may throw" $ do
      ours <- newIORef []
      let waiting = (timedAs "") {waitNs = patience}
          note _ start stop = writeIORef ours . ((start /= stop) :) =<< mapM isOurEvent [start, stop]
      launchWith plainLaunch {onEvents = Just note} waiting
      readIORef ours >>= (@?= [True, True, True])
      try (launchWith plainLaunch {onEvents = Just (\_ _ _ -> throwIO Overflow)} waiting) >>= (@?= Left Overflow)
      failsWith BadArgument (launchWith plainLaunch {onEvents = Just note} (timedAs ""))
  ]
  where
    launchWith options timing = withArray [1000, 0, 0] $ \probe -> do
      kernel <- rigKernel probe
      launchKernelWith options queue timing (kernelLaunch kernel (2, 3, 4) (5, 6, 7) (ArgumentBuffer (castPtr probe) 24)) {launchSharedBytes = 8}

eventTests ::  GpuContext -> GpuQueue -> [TestTree]
eventTests context queue =
  [ testCase "an event is released once" $ do
      event <- withEvent context 0 $ \event -> resetEvent event >> pure event
      isOurEvent (eventHandle event) >>= (@?= True)
      failsWith EventAlreadyReleased (releaseEvent event)
      failsWith EventAlreadyReleased (resetIfOurs (eventHandle event))
  , testCase "foreign events are left alone" $
      mapM ($ nullPtr `plusPtr` 64) [isOurEvent, resetIfOurs, releaseIfOurs] >>= (@?= [False, False, False])
  , testCase "a release completes when the last event returns" $ do
      event <- getEvent context 0
      releaseContext context >>= (@?= EventsStillOut)
      failsWith ContextBeingReleased (getEvent context 0)
      releaseIfOurs (eventHandle event) >>= (@?= True)
      eventsAlive >>= (@?= 0)
      releaseContext context >>= (@?= Released)
  , testCase "pools have the size that is set" $ do
      mapM_ (failsWith BadArgument . setEventPoolSize) [-1, 0, 2 ^ (32 :: Int) + 1]
      setEventPoolSize 7
      withEvent context 0 (const eventsAlive) >>= (@?= 7)
  , testCase "a forgotten context's timings are lost" $ do
      heard <- heardOf $ \timing -> launch queue timing 1000 >> forgetContext context
      heard @?= [TimingFailed ContextGone 0]
  ]
