{-# LANGUAGE PatternSynonyms #-}

-- | Tracing all of the process's CUDA kernels, copies and device memory through CUPTI, including
-- those of libraries that call no hook. They appear in snapshots and in every view.
--
-- Setting @ACCMON_CUDA=1@ does the same for the whole run, with no change to the program.
module Accelerate.Monitor.Gpu.Trace
  ( TraceMode (..)
  , withCudaTrace
  , startCudaTrace
  , stopCudaTrace
  , flushCudaTrace

    -- * Failures
  , MonitorError (..)
  , ErrorKind (..)
  , pattern AnotherProfiler
  , pattern UnknownCuptiVersion
  , pattern WrongTraceMode
  ) where

import Accelerate.Monitor.Internal.Error
import Accelerate.Monitor.Internal.Flag (hooksEnabled)
import Control.Exception (bracket)
import Data.Int (Int32)
import Data.Word (Word32)
import Foreign.Ptr (Ptr)

#include "accmon.h"

-- | The first start that succeeds fixes the mode for the process.
data TraceMode
  = -- | Every kernel and copy, those inside graphs too.
    EachKernel
  | -- | One record for each launch of a graph, which is far cheaper. It must start before CUDA does.
    WholeGraphs
  deriving (Eq, Show)

-- | Another profiler holds CUPTI.
pattern AnotherProfiler :: ErrorKind
pattern AnotherProfiler = OtherStatus #{const ACCMON_ERROR_TRACE_BUSY}

-- | The CUPTI that was found is not that of CUDA 12 or 13.
pattern UnknownCuptiVersion :: ErrorKind
pattern UnknownCuptiVersion = OtherStatus #{const ACCMON_ERROR_TRACE_VERSION}

-- | Tracing has started in the other mode, or it is too late for 'WholeGraphs'.
pattern WrongTraceMode :: ErrorKind
pattern WrongTraceMode = OtherStatus #{const ACCMON_ERROR_TRACE_MODE}

-- | Traces while the action runs. The action runs even if tracing cannot start; the cause then
-- shows in the views. With the flag @-hooks@, this only runs the action.
withCudaTrace :: TraceMode -> IO a -> IO a
withCudaTrace mode action
  | hooksEnabled = bracket (startCudaTrace mode) (mapM_ (const stopCudaTrace)) (const action)
  | otherwise = action

-- | Starts nest: each that succeeds needs its own 'stopCudaTrace'.
startCudaTrace :: TraceMode -> IO (Either MonitorError ())
startCudaTrace EachKernel = attempt (c_start #{const ACCMON_CUDA_TRACE_KERNELS})
startCudaTrace WholeGraphs = attempt (c_start #{const ACCMON_CUDA_TRACE_WHOLE_GRAPHS})

-- | Ends one start, after waiting up to a second for the work launched so far. After the last,
-- kernels and copies are no longer traced, but memory still is.
stopCudaTrace :: IO ()
stopCudaTrace = c_stop

-- | Waits, for at most so many milliseconds, until the work launched so far has finished and is in
-- snapshots. 'False' means that some is still running; it is reported later.
flushCudaTrace :: Word32 -> IO Bool
flushCudaTrace milliseconds = (== #{const ACCMON_OK}) <$> c_flush milliseconds

foreign import ccall safe "accmon_cuda_trace_start"
  c_start :: Int32 -> Ptr CError -> IO Int32

foreign import ccall safe "accmon_cuda_trace_stop"
  c_stop :: IO ()

foreign import ccall safe "accmon_cuda_trace_flush"
  c_flush :: Word32 -> IO Int32
