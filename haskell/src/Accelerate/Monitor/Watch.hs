-- | Scopes and watermarks.
module Accelerate.Monitor.Watch (measure, withWatermark, withBlockingWatermark, checkWatermarks) where

import Accelerate.Monitor.Internal.Error (ErrorKind (..), failWith)
import Accelerate.Monitor.Internal.Flag (hooksEnabled)
import Accelerate.Monitor.Internal.Measurable (measurable)
import Accelerate.Monitor.Internal.Rows (PoolStats (..), Usage, readUsage)
import Accelerate.Monitor.Internal.Watermarks (checkWatermarks, responding)
import Accelerate.Monitor.Pool (MemoryPool (..))
import Accelerate.Monitor.Snapshot (poolStats)
import Control.Concurrent
import Control.Exception
import Control.Monad (forever, unless, void, when)
import Data.IORef (newIORef, readIORef, writeIORef)
import Data.Int (Int64)
import Data.Word (Word32, Word64)
import Foreign.C (CBool (..), CInt (..))
import Foreign.Ptr (Ptr)
import GHC.Conc (closeFdWith)
import System.Mem (performMinorGC)
import System.Posix.Types (Fd (..))

foreign import ccall unsafe "accmon_scope_begin" c_begin :: Word32 -> IO Word64
foreign import ccall unsafe "accmon_scope_end" c_end :: Word64 -> Ptr () -> IO CBool
foreign import ccall unsafe "accmon_watermark_new" c_new :: Word32 -> Int64 -> IO Word64
foreign import ccall unsafe "accmon_watermark_arm" c_arm :: Word64 -> IO Fd
foreign import ccall unsafe "accmon_watermark_free" c_free :: Word64 -> IO ()

-- | What an action, and every other thread meanwhile, did to a pool. Scopes may
-- nest or overlap, and leave the pool's own peak alone.
measure :: MemoryPool -> IO a -> IO (a, Usage)
measure pool action = mask $ \restore -> do
  scope <- c_begin =<< measurable pool
  when (scope == 0) $ failWith OverLimit "too many scopes and watermarks are open"
  let end = readUsage (c_end scope)
  result <- restore action `onException` end
  end >>= maybe (failWith InternalError "a scope was lost") (pure . (,) result)

-- | During the last action, an allocation that leaves the pool above so many
-- bytes wakes a thread, which runs the first action. Device memory puts no
-- pressure on GHC's heap, so this is how finalizers get to run in time:
--
-- > withWatermark gpu (800 * 1024 * 1024) performGC train
--
-- The allocating thread yields to that thread, but does not wait for it. Once the
-- handler has returned, the next such allocation wakes it again. If it throws, the
-- caller gets the exception. With the flag @-hooks@ it never runs.
withWatermark :: MemoryPool -> Int -> IO () -> IO a -> IO a
withWatermark pool level handler action
  | hooksEnabled = bracket (newWatermark pool level) freeWatermark $ \(watermark, signal) -> do
      -- The non-threaded runtime ends the program if it cannot select() on a descriptor.
      unless (rtsSupportsBoundThreads || signal < 1024) $
        failWith OverLimit "with this many open files, a watermark needs -threaded"
      -- A thread that allocates little on GHC's heap is otherwise seldom preempted.
      responding watermark (poolHandle pool) yield $
        alongside (forever (threadWaitRead signal >> handler >> letFinalizersRun pool level >> c_arm watermark)) action
  | otherwise = action

-- | 'withWatermark', but the thread that passes the mark runs the handler itself
-- before it goes on, and others that allocate in the pool meanwhile wait. So the
-- pool passes the mark by at most a block a thread, if the handler frees enough.
--
-- That holds for 'Accelerate.Monitor.recordAlloc' and the tracked pointers; after
-- blocks that are reported in other ways, call 'checkWatermarks'. The handler must
-- not need a lock that an allocating thread holds. Its exception goes to the
-- thread that ran it.
withBlockingWatermark :: MemoryPool -> Int -> IO () -> IO a -> IO a
withBlockingWatermark pool level handler action
  | hooksEnabled = bracket (newWatermark pool level) freeWatermark $ \(watermark, _) -> do
      isOpen <- newMVar True
      runner <- newIORef Nothing
      let act = whenAbove pool level (handler >> letFinalizersRun pool level) >> void (c_arm watermark)
          respond = do
            me <- Just <$> myThreadId
            -- The handler may allocate too.
            isNested <- (== me) <$> readIORef runner
            unless isNested . withMVar isOpen $ \open ->
              when open $ bracket_ (writeIORef runner me) (writeIORef runner Nothing) act
      responding watermark (poolHandle pool) respond action `finally` swapMVar isOpen False
  | otherwise = action

whenAbove :: MemoryPool -> Int -> IO () -> IO ()
whenAbove pool level action = do
  live <- liveBytes <$> poolStats pool
  when (live > fromIntegral level) action

-- | After a collection, GHC leaves Haskell finalizers to a thread of their own,
-- and C finalizers until it is idle or collects again.
letFinalizersRun :: MemoryPool -> Int -> IO ()
letFinalizersRun pool level = whenAbove pool level (performMinorGC >> yield)

newWatermark :: MemoryPool -> Int -> IO (Word64, Fd)
newWatermark pool level = do
  when (level < 0) $ failWith BadArgument ("a watermark cannot be at " ++ show level ++ " bytes")
  watermark <- (`c_new` fromIntegral level) =<< measurable pool
  when (watermark == 0) $ failWith OverLimit "too many files, scopes or watermarks are open"
  (,) watermark <$> c_arm watermark

freeWatermark :: (Word64, Fd) -> IO ()
freeWatermark (watermark, signal) = closeFdWith (const (c_free watermark)) signal

data Stop = Stop deriving (Show)

instance Exception Stop where
  toException = asyncExceptionToException
  fromException = asyncExceptionFromException

-- | Runs a thread for exactly as long as an action.
alongside :: IO () -> IO a -> IO a
alongside background action = do
  caller <- myThreadId
  finished <- newEmptyMVar
  let passOn failure = case fromException failure of
        Just Stop -> pure ()
        Nothing -> throwTo caller failure `catch` \Stop -> pure ()
      start = forkIOWithUnmask $ \unmask -> (unmask background `catch` passOn) `finally` putMVar finished ()
      stop thread = uninterruptibleMask_ (throwTo thread Stop) >> takeMVar finished
  bracket start stop (const action)
