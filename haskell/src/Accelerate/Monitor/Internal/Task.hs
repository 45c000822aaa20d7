{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | Green threads, which the C ABI calls tasks.
module Accelerate.Monitor.Internal.Task (currentTask, withThread) where

import Accelerate.Monitor.Internal.Flag (hookOr)
import Accelerate.Monitor.Internal.Runtime ()
import Data.Word (Word64)
import GHC.Exts (ThreadId#, myThreadId#)
import GHC.IO (IO (..), unIO)

foreign import ccall unsafe "accmon_hs_task" c_task :: ThreadId# -> IO Word64

-- | The calling green thread.
currentTask :: IO Word64
currentTask = hookOr 0 (withThread c_task)
{-# INLINE currentTask #-}

-- | The collector moves threads, so pass this one only to an @unsafe@ call.
withThread :: (ThreadId# -> IO a) -> IO a
withThread use = IO $ \before -> case myThreadId# before of
  (# after, thread #) -> unIO (use thread) after
{-# INLINE withThread #-}
