{-# LANGUAGE PatternSynonyms #-}

-- | One cache of events for CUDA, HIP and Level Zero. It keeps free events for
-- each context, and grows by pools. Failures throw a t'Accelerate.Monitor.MonitorError'.
module Accelerate.Monitor.Gpu.Events
  ( GpuContext (..)

    -- * Borrowing
  , GpuEvent
  , eventHandle
  , getEvent
  , withEvent
  , resetEvent
  , releaseEvent

    -- * Bare handles, which may be anyone's
  , isOurEvent
  , resetIfOurs
  , releaseIfOurs

    -- * Contexts
  , ContextRelease (..)
  , releaseContext
  , forgetContext
  , setEventPoolSize

    -- * Kinds of error
  , pattern EventAlreadyReleased
  , pattern EventStillSignalled
  , pattern ContextBeingReleased
  , pattern ContextGone
  ) where

import Accelerate.Monitor.Internal.Error
import Control.Exception (bracket, throwIO)
import qualified Control.Monad as Monad
import Data.Maybe (fromMaybe)
import Foreign
import Foreign.C (CBool (..))

#include "accmon.h"

-- These may wait for a lock in the vendor's library, so none is @unsafe@.
foreign import ccall "accmon_gpu_event_get"
  c_get :: Word32 -> Ptr () -> Word32 -> Ptr (Ptr ()) -> Ptr Word64 -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_event_is_ours" c_isOurs :: Ptr () -> IO CBool
foreign import ccall "accmon_gpu_event_reset" c_reset :: Ptr () -> Word64 -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_event_release" c_release :: Ptr () -> Word64 -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_context_release" c_releaseContext :: Word32 -> Ptr () -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_context_forget" c_forgetContext :: Word32 -> Ptr () -> Ptr CError -> IO Int32
foreign import ccall "accmon_gpu_set_event_pool_size" c_setPoolSize :: Word32 -> Ptr CError -> IO Int32

-- | What events belong to.
data GpuContext
  = -- | A @CUcontext@, or null for the one that is current on this OS thread.
    CudaContext !(Ptr ())
  | -- | A device's ordinal.
    HipDevice !Int
  | -- | A @ze_context_handle_t@.
    LevelZeroContext !(Ptr ())
  deriving (Eq, Show)

onContext :: (Word32 -> Ptr () -> a) -> GpuContext -> a
onContext call context = case context of
  CudaContext handle -> call #{const ACCMON_GPU_CUDA} handle
  HipDevice ordinal -> call #{const ACCMON_GPU_HIP} (nullPtr `plusPtr` ordinal)
  LevelZeroContext handle -> call #{const ACCMON_GPU_LEVEL_ZERO} handle

-- | One loan of an event. Once released it stays so, even when the event is lent again.
data GpuEvent = GpuEvent !(Ptr ()) !Word64
  deriving (Eq, Show)

-- | The @CUevent@, @hipEvent_t@ or @ze_event_handle_t@.
eventHandle :: GpuEvent -> Ptr ()
eventHandle (GpuEvent handle _) = handle

-- | Borrows an unsignalled event with the vendor's flags. On Level Zero they
-- are its pool's, and host visibility is added.
getEvent :: GpuContext -> Word32 -> IO GpuEvent
getEvent context flags = alloca $ \handle -> alloca $ \lease -> do
  checked (onContext c_get context flags handle lease)
  GpuEvent <$> peek handle <*> peek lease

-- | Borrows an event for the length of an action.
withEvent :: GpuContext -> Word32 -> (GpuEvent -> IO a) -> IO a
withEvent context flags = bracket (getEvent context flags) releaseEvent

-- | Makes an event unsignalled. CUDA and HIP have nothing to do: the next record replaces the last.
resetEvent :: GpuEvent -> IO ()
resetEvent (GpuEvent handle lease) = Monad.void (ifOurs (c_reset handle lease))

-- | Resets an event and gives it back. A second release throws 'EventAlreadyReleased'.
-- If the event's context is gone, nothing happens.
releaseEvent :: GpuEvent -> IO ()
releaseEvent (GpuEvent handle lease) = Monad.void (ifOurs (c_release handle lease))

-- | Whether the cache made this event, in a context that is still there.
isOurEvent :: Ptr () -> IO Bool
isOurEvent = fmap toBool . c_isOurs

-- | Like 'resetEvent'. A foreign event is left alone, and gives False.
resetIfOurs :: Ptr () -> IO Bool
resetIfOurs handle = ifOurs (c_reset handle 0)

-- | Like 'releaseEvent', but it cannot tell one loan of the event from the next.
-- A foreign event is left alone, and gives False.
releaseIfOurs :: Ptr () -> IO Bool
releaseIfOurs handle = ifOurs (c_release handle 0)

ifOurs :: (Ptr CError -> IO Int32) -> IO Bool
ifOurs = succeedsUnless (OtherStatus #{const ACCMON_ERROR_FOREIGN_EVENT})

succeedsUnless :: ErrorKind -> (Ptr CError -> IO Int32) -> IO Bool
succeedsUnless expected call = attempt call >>= either refused (const (pure True))
  where
    refused failure = if errorKind failure == expected then pure False else throwIO failure

-- | How far 'releaseContext' got.
data ContextRelease
  = -- | The context may now be destroyed.
    Released
  | -- | Some events are lent, or are timing unfinished work. The last to return completes the release.
    EventsStillOut
  deriving (Eq, Show)

-- | Collects a context's finished timings and destroys its events. Call it before destroying the context.
releaseContext :: GpuContext -> IO ContextRelease
releaseContext context = do
  done <- succeedsUnless ContextBeingReleased (onContext c_releaseContext context)
  pure (if done then Released else EventsStillOut)

-- | For a context that must go although events are out: they are dropped
-- without a call to the vendor, and its pending timings count as lost.
forgetContext :: GpuContext -> IO ()
forgetContext = checked . onContext c_forgetContext

-- | How many events the cache makes at a time from now on: 1 to 65,536, at first 1,024.
setEventPoolSize :: Int -> IO ()
setEventPoolSize events = checked (c_setPoolSize (fromMaybe 0 (toIntegralSized events)))

-- | The event has been released already.
pattern EventAlreadyReleased :: ErrorKind
pattern EventAlreadyReleased = OtherStatus #{const ACCMON_ERROR_EVENT_RELEASED}

-- | The event must be reset before it is used again.
pattern EventStillSignalled :: ErrorKind
pattern EventStillSignalled = OtherStatus #{const ACCMON_ERROR_EVENT_SIGNALLED}

-- | The context lends no more events, since its release has begun.
pattern ContextBeingReleased :: ErrorKind
pattern ContextBeingReleased = OtherStatus #{const ACCMON_ERROR_EVENTS_OUT}

-- | The context was destroyed, reset or forgotten.
pattern ContextGone :: ErrorKind
pattern ContextGone = OtherStatus #{const ACCMON_ERROR_CONTEXT_GONE}
