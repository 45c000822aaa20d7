-- | CUDA tracing, on the test device of tests/c/gpu_trace. The cases share one process, in order.
module Main (main) where

import Accelerate.Monitor
import Accelerate.Monitor.Gpu.Trace
import Control.Exception (ErrorCall (..), throwIO, try)
import Data.Int (Int64)
import Foreign.C
import Test.Tasty (defaultMain, localOption, testGroup)
import Test.Tasty.HUnit
import Test.Tasty.Runners (NumThreads (..))

foreign import ccall "device_start" startDevice :: IO ()
foreign import ccall "device_launch" c_launch :: CString -> Int64 -> CInt -> IO ()
foreign import ccall "device_finish_all" finishAll :: IO ()
foreign import ccall "cupti_hold_by_another" holdByAnother :: CBool -> IO ()

-- Records point at the name, so it is never freed.
launchFor :: CInt -> String -> IO ()
launchFor flushes name = newCString name >>= \text -> c_launch text 1000 flushes

launch :: String -> IO ()
launch = launchFor 0

countOf :: String -> IO Integer
countOf name = do
  kernels <- snapshotKernels <$> takeSnapshot
  pure (sum [toInteger (kernelCount row) | row <- kernels, kernelName row == name])

failureOf :: TraceMode -> IO (Maybe ErrorKind)
failureOf mode = either (Just . errorKind) (const Nothing) <$> startCudaTrace mode

main :: IO ()
main = do
  startDevice
  defaultMain . localOption (NumThreads 1) $
    testGroup
      "CUDA tracing"
      [ testCase "a failure has its own kind, and does not stop the action" $ do
          failureOf WholeGraphs >>= (@?= Just WrongTraceMode)
          holdByAnother 1
          failureOf EachKernel >>= (@?= Just AnotherProfiler)
          withCudaTrace EachKernel (pure 'x') >>= (@?= 'x')
          holdByAnother 0
      , testCase "only what runs inside is traced, even after an exception" $ do
          outcome <- try . withCudaTrace EachKernel $ launch "_Z6insidev" >> throwIO (ErrorCall "stop")
          outcome @?= (Left (ErrorCall "stop") :: Either ErrorCall ())
          launch "outside"
          flushCudaTrace 100000 >>= (@?= True)
          mapM countOf ["inside()", "outside"] >>= (@?= [1, 0])
      , testCase "a flush says whether work is still running" . withCudaTrace EachKernel $ do
          launchFor (-1) "slow"
          flushCudaTrace 10 >>= (@?= False)
          finishAll
          flushCudaTrace 100000 >>= (@?= True)
          countOf "slow" >>= (@?= 1)
      ]
