-- | Two streams each add four waves into a total of their own. The device is
-- allowed four of the six arrays, so the waves keep being evicted.
--
-- The one argument is the length of each array.
module Main (main) where

import Accelerate.Monitor
import Accelerate.Monitor.Gpu.Timing
import Control.Monad (forM, forM_, replicateM_, unless)
import Cuda
import Foreign
import Residency
import System.Environment (getArgs)
import System.Exit (die)
import Text.Read (readMaybe)

rounds, passes :: Int
rounds = 3
passes = 50

main :: IO ()
main = do
  count <- parseLength =<< getArgs
  initialise
  axpy <- loadFunction axpyPtx "axpy"
  (streamA, streamB) <- (,) <$> newStream <*> newStream
  device <- newDevice 4
  let filled name = newArrayOf name count
  waves <- forM [1 .. 4 :: Int] $ \number -> filled ("wave " ++ show number) (fromIntegral number)
  (totalA, totalB) <- (,) <$> filled "total A" 0 <*> filled "total B" 0

  replicateM_ rounds . withZone "round" . forM_ (zip waves (drop 2 (cycle waves))) $ \(waveA, waveB) -> do
    let operands stream total wave =
          (,) <$> resident device stream Writes total <*> resident device stream Reads wave
    a <- operands streamA totalA waveA
    b <- operands streamB totalB waveB
    replicateM_ passes $ do
      addInto axpy streamA "axpy A" count 1 a
      addInto axpy streamB "axpy B" count 2 b
  evictAll device streamA

  let expected = fromIntegral (rounds * passes * sum [1 .. 4])
  right <- (&&) <$> isFilledWith expected totalA <*> isFilledWith (2 * expected) totalB
  unless right $ die "the totals are wrong"
  putStrLn ("Both totals are right, after " ++ show (2 * rounds * length waves * passes) ++ " kernels.")

parseLength :: [String] -> IO Int
parseLength [] = pure (8 * 1024 * 1024)
parseLength [text] | Just count <- readMaybe text, count > 0, count < 2 ^ (31 :: Int) = pure count
parseLength _ = die "usage: gpu-example [ELEMENTS]"

-- | @y += scale * x@, without waiting.
addInto :: Function -> Stream -> String -> Int -> Float -> (Ptr Float, Ptr Float) -> IO ()
addInto axpy stream name count scale (y, x) = allocaBytes 24 $ \arguments -> do
  pokeByteOff arguments 0 y
  pokeByteOff arguments 8 x
  pokeByteOff arguments 16 scale
  pokeByteOff arguments 20 (fromIntegral count :: Word32)
  let blocks = fromIntegral ((count + 255) `div` 256)
  launchKernel (CudaStream stream) (timedAs name) $
    kernelLaunch axpy (blocks, 1, 1) (256, 1, 1) (ArgumentBuffer arguments 24)

newArrayOf :: String -> Int -> Float -> IO Array
newArrayOf name count value = do
  host <- withLabel name (mallocTrackedBytes (4 * count))
  withForeignPtr host $ \elements -> forM_ [0 .. count - 1] $ \index -> pokeElemOff elements index value
  pure (Array name (4 * count) host)

isFilledWith :: Float -> Array -> IO Bool
isFilledWith value array = withForeignPtr (onHost array) $ \elements ->
  let from index
        | 4 * index >= arrayBytes array = pure True
        | otherwise = peekElemOff elements index >>= \found -> if found == value then from (index + 1) else pure False
   in from 0

axpyPtx :: String
axpyPtx =
  unlines
    [ ".version 7.0"
    , ".target sm_50"
    , ".address_size 64"
    , ".visible .entry axpy(.param .u64 p_y, .param .u64 p_x, .param .f32 p_scale, .param .u32 p_count) {"
    , "  .reg .u32 block, width, thread, index, count;"
    , "  .reg .u64 ys, xs;"
    , "  .reg .f32 scale, from, into;"
    , "  .reg .pred outside;"
    , "  mov.u32 block, %ctaid.x; mov.u32 width, %ntid.x; mov.u32 thread, %tid.x;"
    , "  mad.lo.u32 index, block, width, thread;"
    , "  ld.param.u32 count, [p_count]; setp.ge.u32 outside, index, count; @outside ret;"
    , "  ld.param.u64 ys, [p_y]; ld.param.u64 xs, [p_x]; ld.param.f32 scale, [p_scale];"
    , "  mad.wide.u32 ys, index, 4, ys; mad.wide.u32 xs, index, 4, xs;"
    , "  ld.f32 from, [xs]; ld.f32 into, [ys]; fma.rn.f32 into, scale, from, into; st.f32 [ys], into;"
    , "  ret;"
    , "}"
    ]
