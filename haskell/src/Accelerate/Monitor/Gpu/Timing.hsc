-- | Times GPU work without waiting for it. The times go to Tracy, the recording
-- and the table at exit; with no view on and no 'onResult', nothing is timed.
--
-- > withGpuZone (CudaStream stream) "solve" $ do
-- >   launchKernel (CudaStream stream) (timedAs "axpy") (kernelLaunch axpy (blocks, 1, 1) (256, 1, 1) arguments)
--
-- CUDA's and HIP's current context belongs to the OS thread, so launch from a bound thread.
module Accelerate.Monitor.Gpu.Timing
  ( GpuQueue (..)

    -- * Zones
  , withGpuZone
  , withGpuZoneAs

    -- * CUDA and HIP launches
  , KernelLaunch (..)
  , KernelArguments (..)
  , kernelLaunch
  , launchKernel
  , LaunchOptions (..)
  , plainLaunch
  , launchKernelWith

    -- * Level Zero launches
  , KernelAppend (..)
  , kernelAppend
  , appendKernel

    -- * Options and results
  , Timing (..)
  , timedAs
  , TimingResult (..)
  , GpuSpan (..)
  , flushTimings
  ) where

import Accelerate.Monitor.Internal.Error
import Accelerate.Monitor.Internal.Flag (hooksEnabled)
import Accelerate.Monitor.Internal.Text (withUtf8)
import Control.Concurrent
import Control.Exception
import Control.Monad (forever, void, when, (<=<))
import Data.Foldable (traverse_)
import Data.IORef
import Data.Maybe (isJust)
import Foreign hiding (void)
import Foreign.C (CBool (..), CInt (..), CSize)
import GHC.Clock (getMonotonicTimeNSec)
import GHC.Conc (getUncaughtExceptionHandler, labelThread)
import System.IO.Unsafe (unsafePerformIO)
import System.Timeout (timeout)

#include <sys/select.h>
#include "accmon.h"

data CQueue
data CLaunch
data COptions
data CAppend
data CTiming
data CResult

type Callback = Ptr CResult -> IO ()
type EventsCallback = Ptr CResult -> Ptr () -> Ptr () -> IO ()

-- A launch blocks when the vendor's queue is full, so these are not @unsafe@.
foreign import ccall "accmon_gpu_launch" c_launch :: Ptr CQueue -> Ptr CLaunch -> Ptr CTiming -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_launch_with"
  c_launchWith :: Ptr CQueue -> Ptr CLaunch -> Ptr COptions -> Ptr CTiming -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_append" c_append :: Ptr CQueue -> Ptr CAppend -> Ptr CTiming -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_zone_begin" c_begin :: Ptr CQueue -> Ptr CTiming -> Ptr Word64 -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_zone_end" c_end :: Word64 -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_flush" c_flush :: Word64 -> Ptr CError -> IO Int32
foreign import ccall unsafe "accmon_gpu_result_keep" c_keep :: Callback
foreign import ccall unsafe "&accmon_gpu_result_keep" c_keepAddress :: FunPtr Callback
foreign import ccall unsafe "accmon_gpu_result_take" c_take :: Ptr CResult -> IO CBool
foreign import ccall unsafe "accmon_gpu_result_descriptor" c_descriptor :: IO CInt
foreign import ccall "wrapper" wrapCallback :: Callback -> IO (FunPtr Callback)
foreign import ccall "wrapper" wrapEventsCallback :: EventsCallback -> IO (FunPtr EventsCallback)

-- | Where work is put.
data GpuQueue
  = -- | A @CUstream@; null is the default stream.
    CudaStream !(Ptr ())
  | -- | A @hipStream_t@; null is the default stream.
    HipStream !(Ptr ())
  | -- | A context, a device, and a command list of theirs.
    LevelZeroList !(Ptr ()) !(Ptr ()) !(Ptr ())
  deriving (Eq, Show)

-- | How to time a launch or a zone. Start from 'timedAs'.
data Timing = Timing
  { timingName :: String
  , onResult :: Maybe (TimingResult -> IO ())
  -- ^ Runs once for each call, on one thread that all results share, or on
  -- the caller's if it waits. Use 'flushTimings' to hear them all before exit.
  , waitNs :: Word64
  -- ^ Unless 0, timed work is waited for this long.
  , oneIn :: Word64
  -- ^ Times one call in this many. 0 leaves it to @ACCMON_GPU_ONE_IN@, or else times them all.
  }

-- | A name, no callback and no waiting.
timedAs :: String -> Timing
timedAs name = Timing name Nothing 0 0

-- | What became of a launch or a zone.
data TimingResult
  = Timed !GpuSpan
  | -- | It was not sampled, or it was captured into a graph.
    NotTimed
  | -- | The device's timer gave an impossible interval.
    InvalidInterval
  | -- | The cause, and the vendor's own error code or 0.
    TimingFailed !ErrorKind !Int32
  deriving (Eq, Show)

-- | When work ran.
data GpuSpan = GpuSpan
  { spanStartNs :: !Word64
  -- ^ On the host's @CLOCK_MONOTONIC@.
  , spanDurationNs :: !Word64
  , spanWeight :: !Word64
  -- ^ The launches that this one stands for.
  }
  deriving (Eq, Show)

-- | Times whatever the action puts on the queue, even if it throws or is killed.
-- It forks no thread, does not wait for the GPU, and never throws itself.
withGpuZone :: GpuQueue -> String -> IO a -> IO a
withGpuZone queue = withGpuZoneAs queue . timedAs
{-# INLINE withGpuZone #-}

-- | 'withGpuZone' with options. Any waiting is done after the action.
withGpuZoneAs :: GpuQueue -> Timing -> IO a -> IO a
withGpuZoneAs queue timing action
  | hooksEnabled = timedZone queue timing action
  | otherwise = action `finally` traverse_ ($ NotTimed) (onResult timing)
{-# INLINE withGpuZoneAs #-}

timedZone :: GpuQueue -> Timing -> IO a -> IO a
timedZone queue timing action = mask $ \restore -> withQueue queue $ \cQueue -> withTiming timing $ \cTiming -> do
  zone <- with 0 $ \begun -> c_begin cQueue cTiming begun nullPtr >> peek begun
  restore action `finally` when (zone /= 0) (void (c_end zone nullPtr))

-- | A CUDA or HIP kernel launch. Start from 'kernelLaunch'.
data KernelLaunch = KernelLaunch
  { launchFunction :: !(Ptr ())
  -- ^ A @CUfunction@ or @hipFunction_t@.
  , launchGrid :: !(Word32, Word32, Word32)
  -- ^ In blocks.
  , launchBlock :: !(Word32, Word32, Word32)
  , launchArguments :: !KernelArguments
  , launchSharedBytes :: !Word32
  }

-- | Memory that need only live until 'launchKernel' returns.
data KernelArguments
  = NoArguments
  | -- | This many bytes, laid out as the kernel expects them.
    ArgumentBuffer !(Ptr ()) !Word32
  | -- | An array with a pointer to each argument.
    ArgumentPointers !(Ptr (Ptr ()))

-- | A function, a grid, a block and arguments, with no shared memory.
kernelLaunch :: Ptr () -> (Word32, Word32, Word32) -> (Word32, Word32, Word32) -> KernelArguments -> KernelLaunch
kernelLaunch function grid block arguments = KernelLaunch function grid block arguments 0

-- | Launches a kernel and times it. A failed launch or a wait that runs out throws a
-- t'Accelerate.Monitor.MonitorError'; if only the timing fails, the kernel runs and nothing is thrown.
launchKernel :: GpuQueue -> Timing -> KernelLaunch -> IO ()
launchKernel queue timing launch = withLaunch launch $ \cLaunch -> submit queue timing (`c_launch` cLaunch)

-- | The further forms of a launch. Start from 'plainLaunch'.
data LaunchOptions = LaunchOptions
  { workItems :: Maybe (Word32, Word32, Word32)
  -- ^ The size in work-items, in place of 'launchGrid'. On HIP the last block may be partial, if the
  -- kernel was compiled to allow it. CUDA needs whole blocks.
  , onEvents :: Maybe (TimingResult -> Ptr () -> Ptr () -> IO ())
  -- ^ In place of 'onResult', with the start and stop events, which are null unless the result is
  -- 'Timed'. They are valid only while it runs, inside the launch, so 'waitNs' must be set.
  }

-- | Sized in blocks, with no callback for the events.
plainLaunch :: LaunchOptions
plainLaunch = LaunchOptions Nothing Nothing

-- | 'launchKernel' with options. It throws what 'onEvents' throws.
launchKernelWith :: LaunchOptions -> GpuQueue -> Timing -> KernelLaunch -> IO ()
launchKernelWith options queue timing launch = do
  when (isJust (onEvents options) && waitNs timing == 0) $ failWith BadArgument "onEvents needs waitNs"
  when (workItems options == Just (0, 0, 0)) $ failWith BadArgument "a launch needs at least one work-item"
  withLaunch launch $ \cLaunch -> sized #{size accmon_gpu_launch_options_t} $ \out -> do
    traverse_ (pokeSizes (#{ptr accmon_gpu_launch_options_t, work_items} out)) (workItems options)
    let go = submit queue timing (\cQueue -> c_launchWith cQueue cLaunch out)
    case onEvents options of
      Nothing -> go
      Just listener -> do
        -- An exception cannot pass through C.
        thrown <- newIORef (Right () :: Either SomeException ())
        let hear result start stop = writeIORef thrown =<< try (peekResult result >>= \heard -> listener heard start stop)
        bracket (wrapEventsCallback hear) freeHaskellFunPtr $ \callback ->
          #{poke accmon_gpu_launch_options_t, on_events} out callback >> go
        either throwIO pure =<< readIORef thrown

withLaunch :: KernelLaunch -> (Ptr CLaunch -> IO a) -> IO a
withLaunch launch use = sized #{size accmon_gpu_launch_t} $ \out -> do
  #{poke accmon_gpu_launch_t, function} out (launchFunction launch)
  pokeSizes (#{ptr accmon_gpu_launch_t, grid} out) (launchGrid launch)
  pokeSizes (#{ptr accmon_gpu_launch_t, block} out) (launchBlock launch)
  #{poke accmon_gpu_launch_t, shared_bytes} out (fromIntegral (launchSharedBytes launch) :: CSize)
  case launchArguments launch of
    NoArguments -> pure ()
    ArgumentPointers pointers -> #{poke accmon_gpu_launch_t, parameters} out pointers
    ArgumentBuffer start bytes -> do
      #{poke accmon_gpu_launch_t, arguments} out start
      #{poke accmon_gpu_launch_t, argument_bytes} out (fromIntegral bytes :: CSize)
  use out

-- | A Level Zero kernel launch. Start from 'kernelAppend'.
data KernelAppend = KernelAppend
  { appendedKernel :: !(Ptr ())
  , appendGroups :: !(Word32, Word32, Word32)
  , appendSignal :: !(Ptr ())
  -- ^ An event, or null. After a timed launch it is signalled by a barrier.
  , appendWaits :: [Ptr ()]
  }

-- | A @ze_kernel_handle_t@ and its group counts, with no events.
kernelAppend :: Ptr () -> (Word32, Word32, Word32) -> KernelAppend
kernelAppend kernel groups = KernelAppend kernel groups nullPtr []

-- | Appends a kernel and times it, as 'launchKernel' does. A list that holds
-- timed work must be executed once, and reset before it is executed again.
appendKernel :: GpuQueue -> Timing -> KernelAppend -> IO ()
appendKernel queue timing append =
  sized #{size accmon_gpu_append_t} $ \out -> withArrayLen (appendWaits append) $ \count waits -> do
    #{poke accmon_gpu_append_t, kernel} out (appendedKernel append)
    pokeSizes (#{ptr accmon_gpu_append_t, groups} out) (appendGroups append)
    #{poke accmon_gpu_append_t, signal_event} out (appendSignal append)
    #{poke accmon_gpu_append_t, wait_event_count} out (fromIntegral count :: Word32)
    when (count > 0) $ #{poke accmon_gpu_append_t, wait_events} out waits
    submit queue timing (`c_append` out)

submit :: GpuQueue -> Timing -> (Ptr CQueue -> Ptr CTiming -> Ptr CError -> IO Int32) -> IO ()
submit queue timing call = mask_ . withQueue queue $ \cQueue -> withTiming timing (checked . call cQueue)

-- | Waits until the timed work submitted so far has finished and its
-- callbacks have run. False if that takes longer than this many nanoseconds.
flushTimings :: Word64 -> IO Bool
flushTimings patience = do
  began <- getMonotonicTimeNSec
  finished <- (== #{const ACCMON_OK}) <$> c_flush patience nullPtr
  spent <- subtract began <$> getMonotonicTimeNSec
  waiting <- readIORef outstanding
  if finished && waiting > 0 then waitForCallbacks (patience - min patience spent) else pure finished
  where
    waitForCallbacks left = do
      reached <- newEmptyMVar
      mask_ . sized #{size accmon_gpu_result_t} $ \marker -> do
        _ <- adjustOutstanding 1
        #{poke accmon_gpu_result_t, user_data} marker =<< newListener (const (putMVar reached ()))
        c_keep marker
      (== Just ()) <$> timeout (fromIntegral (left `div` 1000)) (takeMVar reached)

-- | A zeroed struct that starts with its size.
sized :: Int -> (Ptr struct -> IO a) -> IO a
sized bytes use = allocaBytes bytes $ \struct -> do
  fillBytes struct 0 bytes
  pokeByteOff struct 0 (fromIntegral bytes :: CSize)
  use struct
{-# INLINE sized #-}

pokeSizes :: Ptr Word32 -> (Word32, Word32, Word32) -> IO ()
pokeSizes out (x, y, z) = pokeArray out [x, y, z]

withQueue :: GpuQueue -> (Ptr CQueue -> IO a) -> IO a
withQueue queue use = sized #{size accmon_gpu_queue_t} $ \out -> do
  let describe :: Word32 -> Ptr () -> IO ()
      describe api queueHandle = do
        #{poke accmon_gpu_queue_t, api} out api
        #{poke accmon_gpu_queue_t, handle} out queueHandle
  case queue of
    CudaStream stream -> describe #{const ACCMON_GPU_CUDA} stream
    HipStream stream -> describe #{const ACCMON_GPU_HIP} stream
    LevelZeroList context device list -> do
      describe #{const ACCMON_GPU_LEVEL_ZERO} list
      #{poke accmon_gpu_queue_t, context} out context
      #{poke accmon_gpu_queue_t, device} out device
  use out

-- | Exceptions are masked, and @use@ gives the struct to exactly one call.
withTiming :: Timing -> (Ptr CTiming -> IO a) -> IO a
withTiming timing use = withUtf8 (timingName timing) $ \name -> sized #{size accmon_gpu_timing_t} $ \out -> do
  #{poke accmon_gpu_timing_t, name} out name
  #{poke accmon_gpu_timing_t, wait_ns} out (waitNs timing)
  #{poke accmon_gpu_timing_t, one_in} out (oneIn timing)
  case onResult timing of
    Nothing -> use out
    Just listener
      | waitNs timing > 0 -> do
          -- The runtime calls back before the call returns, so GHC is still there.
          heard <- newIORef Nothing
          callback <- wrapCallback (writeIORef heard . Just <=< peekResult)
          #{poke accmon_gpu_timing_t, callback} out callback
          use out `finally` (freeHaskellFunPtr callback >> (traverse_ listener =<< readIORef heard))
      | otherwise -> do
          waiting <- adjustOutstanding 1
          if waiting > mostOutstanding
            then (adjustOutstanding (-1) >> use out) `finally` listener (TimingFailed OverLimit 0)
            else do
              #{poke accmon_gpu_timing_t, callback} out c_keepAddress
              #{poke accmon_gpu_timing_t, user_data} out =<< newListener listener
              use out

peekResult :: Ptr CResult -> IO TimingResult
peekResult result = do
  status <- #{peek accmon_gpu_result_t, status} result
  case status :: Int32 of
    #{const ACCMON_OK} ->
      fmap Timed $
        GpuSpan
          <$> #{peek accmon_gpu_result_t, start_ns} result
          <*> #{peek accmon_gpu_result_t, duration_ns} result
          <*> #{peek accmon_gpu_result_t, weight} result
    #{const ACCMON_ERROR_NOT_TIMED} -> pure NotTimed
    #{const ACCMON_ERROR_INVALID_INTERVAL} -> pure InvalidInterval
    _ -> TimingFailed (errorKindOf status) <$> #{peek accmon_gpu_result_t, vendor_code} result

-- | Listeners that have not run yet.
outstanding :: IORef Int
outstanding = unsafePerformIO (newIORef 0)
{-# NOINLINE outstanding #-}

-- | Below the number of results that the runtime keeps, so that none is dropped.
mostOutstanding :: Int
mostOutstanding = 100000

adjustOutstanding :: Int -> IO Int
adjustOutstanding change = atomicModifyIORef' outstanding (\count -> (count + change, count + change))

newListener :: (TimingResult -> IO ()) -> IO (StablePtr (TimingResult -> IO ()))
newListener listener = evaluate dispatcher >> newStablePtr listener

-- | The runtime's thread must not call Haskell, which may be single-threaded or
-- have shut down. So results wait in the runtime, and this one thread fetches them.
dispatcher :: ThreadId
dispatcher = unsafePerformIO $ forkIOWithUnmask $ \unmask -> unmask $ do
  (`labelThread` "accelerate-monitor GPU results") =<< myThreadId
  sized #{size accmon_gpu_result_t} $ \result -> forever $ do
    taken <- c_take result
    if toBool taken then dispatch result else waitForMore =<< c_descriptor
  where
    -- The non-threaded runtime ends the program if it cannot select() on a descriptor.
    waitForMore descriptor
      | descriptor >= 0 && (rtsSupportsBoundThreads || descriptor < #{const FD_SETSIZE}) = threadWaitRead (fromIntegral descriptor)
      | otherwise = threadDelay 4000
{-# NOINLINE dispatcher #-}

dispatch :: Ptr CResult -> IO ()
dispatch result = do
  pointer <- #{peek accmon_gpu_result_t, user_data} result
  listener <- deRefStablePtr pointer
  freeStablePtr pointer
  complain <- getUncaughtExceptionHandler
  handle complain (listener =<< peekResult result)
  void (adjustOutstanding (-1))
