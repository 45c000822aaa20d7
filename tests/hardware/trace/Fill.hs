-- | A program that knows nothing of the monitor. It fills the device through the driver, prints what
-- it took and where, and aborts.
module Main (main) where

import Control.Monad (unless)
import Foreign
import Foreign.C
import GHC.Stack (HasCallStack, callStack, getCallStack, srcLocStartLine)
import System.IO (hFlush, stdout)

foreign import ccall "cuInit" initialise :: CUInt -> IO CInt
foreign import ccall "cuDevicePrimaryCtxRetain" retainContext :: Ptr (Ptr ()) -> CInt -> IO CInt
foreign import ccall "cuCtxSetCurrent" setContext :: Ptr () -> IO CInt
foreign import ccall safe "cuMemAlloc_v2" allocate :: Ptr Word64 -> Int -> IO CInt
foreign import ccall unsafe "cuMemAlloc_v2" allocateQuickly :: Ptr Word64 -> Int -> IO CInt
foreign import ccall "abort" abort :: IO ()

main :: IO ()
main = alloca $ \context -> alloca $ \block -> do
  mapM_ succeed [initialise 0, retainContext context 0, setContext =<< peek context]
  weights <- loadWeights block
  batches <- keepBatches block 0
  putStrLn $ "{\"weights\": " ++ show weights ++ ", \"batches\": " ++ show batches ++ ", \"line\": " ++ show guiltyLine ++ "}"
  hFlush stdout >> abort

succeed :: IO CInt -> IO ()
succeed call = call >>= \status -> unless (status == 0) (fail ("the driver gave " ++ show status))

loadWeights :: Ptr Word64 -> IO Int
loadWeights block = let bytes = 2 ^ (30 :: Int) in allocateQuickly block bytes >>= \status -> pure $! if status == 0 then bytes else 0
{-# NOINLINE loadWeights #-}

guiltyLine :: Int
guiltyLine = thisLine + 3

keepBatches :: Ptr Word64 -> Int -> IO Int
keepBatches block taken = allocate block batch >>= \status -> if status == 0 then keepBatches block $! taken + batch else pure taken
  where
    batch = 256 * 2 ^ (20 :: Int)
{-# NOINLINE keepBatches #-}

thisLine :: HasCallStack => Int
thisLine = sum [srcLocStartLine place | (_, place) <- take 1 (getCallStack callStack)]
