-- | Leak checks and watermarks on libtorch's tensors, which are held as hasktorch
-- holds them: by unsafe calls, and pointers with C finalizers. The argument is the device.
module Tensors (main, remember) where

import Accelerate.Monitor
import Control.Exception (try)
import Control.Monad (replicateM_, unless, void)
import Data.IORef
import Foreign hiding (void)
import Foreign.C (CBool (..))
import System.Environment (getArgs)
import System.Exit (exitFailure)
import System.Mem (performGC)

data Tensor

foreign import ccall unsafe "tensor_ones" c_ones :: Int64 -> CBool -> IO (Ptr Tensor)
foreign import ccall unsafe "tensor_abs" c_abs :: Ptr Tensor -> IO (Ptr Tensor)
foreign import ccall unsafe "&tensor_delete" c_delete :: FinalizerPtr Tensor

tensorBytes :: Int64
tensorBytes = 4 * 1024 * 1024

-- | Makes two tensors, and drops the first.
step :: Bool -> IO (ForeignPtr Tensor)
step onDevice = do
  ones <- newForeignPtr c_delete =<< c_ones (tensorBytes `div` 4) (fromBool onDevice)
  newForeignPtr c_delete =<< withForeignPtr ones c_abs
{-# NOINLINE step #-}

remember :: IORef [ForeignPtr Tensor] -> Bool -> IO ()
remember kept onDevice = step onDevice >>= \tensor -> modifyIORef kept (tensor :)
{-# NOINLINE remember #-}

expect :: Show a => String -> (a -> Bool) -> a -> IO Bool
expect name holds found = holds found <$ putStrLn (concat [if holds found then "ok" else "WRONG", ": ", name, ": ", show found])

main :: IO ()
main = do
  onDevice <- (/= ["cpu"]) <$> getArgs
  let name = if onDevice then "cuda0" else "local"
  pool <- namedPool name
  kept <- newIORef []
  let describe holder = (holderPool holder, holderLabel holder, holderBytes holder)
      leaks = fmap (either (\(Leaks holders) -> map describe holders) (const [])) . try . withLeakCheckUsing warmed
      warmed = defaultLeakCheck {leakWarmUpRuns = 1}
      mark = 16 * tensorBytes
      peakUnder watch = do
        performGC >> performGC
        before <- liveBytes <$> poolStats pool
        let train = replicateM_ 100 (step onDevice >> checkWatermarks)
        (+ before) . usagePeak . snd <$> measure pool (watch pool (fromIntegral mark :: Int) performGC train)
  results <-
    sequence
      [ expect "garbage is no leak" null =<< leaks (replicateM_ 10 (void (step onDevice)))
      , expect "kept tensors are" (== [(name, "history", 3 * tensorBytes)])
          =<< leaks (withLabel "history" (replicateM_ 3 (remember kept onDevice)))
      , expect "with no label too" (== [(name, "(unlabelled)", tensorBytes)]) =<< leaks (remember kept onDevice)
      , expect "peak with no watermark" (> 4 * mark) =<< peakUnder (\_ _ _ -> id)
      , expect "with a watermark" (<= 3 * mark) =<< peakUnder withWatermark
      , expect "with a blocking one" (<= mark + 2 * tensorBytes) =<< peakUnder withBlockingWatermark
      ]
  mapM_ touchForeignPtr =<< readIORef kept
  unless (and results) exitFailure
