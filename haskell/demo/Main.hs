{-# LANGUAGE BangPatterns #-}

-- | Solves heat diffusion through a plate of varying conductivity, by conjugate
-- gradients, on a device that is too small for the job. The heat sources are
-- derived from a known temperature field, which the solver must find again.
module Main (main) where

import Accelerate.Monitor
import Control.Concurrent (threadDelay)
import Control.Monad (forM_, unless, when)
import Device
import Foreign hiding (newArray)
import GHC.Stack (HasCallStack, withFrozenCallStack)
import System.Environment (getArgs)
import System.Exit (die)
import Text.Printf (printf)
import Text.Read (readMaybe)

-- | Cells along each edge of the plate.
side :: Int
side = 512

cells, mebibyte :: Int
cells = side * side
mebibyte = 1024 * 1024

-- | An array takes 2 MiB and the conductances 4, so an iteration needs 12.
deviceCapacity :: Int
deviceCapacity = 9 * mebibyte

main :: IO ()
main = do
  arguments <- getArgs
  (steps, pause) <- case arguments of
    [] -> pure (3, pure ())
    ["--slowly", count] | Just steps <- readMaybe count, steps > 0 -> pure (steps, threadDelay 60000)
    _ -> die "usage: demo [--slowly STEPS]"
  device <- newDevice "gpu0" deviceCapacity
  conductances <- arrayFromList "conductances" (2 * cells) (concatMap edges [0 .. cells - 1])
  forM_ [1 .. steps] $ \step -> withZone "time step" $ do
    emitMark ("step " ++ show step)
    solveAndCheck device conductances pause step
  freeArray device conductances
  emptyNursery device
  where
    edges cell = [1.5 + sin (fromIntegral cell / 37), 1.5 + cos (fromIntegral cell / 91)]

solveAndCheck :: Device -> Array -> IO () -> Int -> IO ()
solveAndCheck device conductances pause step = do
  expected <- arrayFromList "expected" cells (map (knownTemperature step) [0 ..])
  sources <- newArray "residual" cells
  diffuse device conductances expected sources
  (temperature, iterations) <- conjugateGradients device conductances pause sources
  worst <- withHost temperature $ \found ->
    foldCells (\most cell -> max most . abs . subtract (knownTemperature step cell) <$> peekElemOff found cell)
  mapM_ (freeArray device) [expected, sources, temperature]
  unless (worst < 1e-6) $ die ("the solution is wrong by " ++ show worst)
  printf "step %d: %d iterations, and the solution is right to %.1e\n" step iterations worst

knownTemperature :: Int -> Int -> Double
knownTemperature step cell = sin (fromIntegral (row * step) / 20) * cos (fromIntegral column / 30)
  where
    (row, column) = cell `divMod` side

-- | Starts from zero, so the right-hand side is the first residual, and is overwritten.
conjugateGradients :: Device -> Array -> IO () -> Array -> IO (Array, Int)
conjugateGradients device conductances pause residual = do
  solution <- arrayFromList "temperature" cells (repeat 0)
  direction <- arrayFromList "direction" cells (repeat 0)
  let iterateFrom !iteration !previous = do
        squared <- dot device residual residual
        emitPlot "log10 of the residual" (logBase 10 squared / 2)
        if squared > 1e-14 && iteration < 200
          then improve squared previous >> pause >> iterateFrom (iteration + 1) squared
          else pure iteration
      improve squared previous = withZone "iteration" $ do
        combine device (squared / previous) direction 1 residual
        flow <- newArray "flow" cells
        diffuse device conductances direction flow
        stride <- (squared /) <$> dot device direction flow
        combine device 1 residual (-stride) flow
        freeArray device flow
        combine device 1 solution stride direction
  iterations <- iterateFrom 0 1
  freeArray device direction
  pure (solution, iterations)

-- | One implicit time step's matrix times a field: each cell keeps its own heat,
-- and exchanges some with its neighbours to the east and south.
diffuse :: HasCallStack => Device -> Array -> Array -> Array -> IO ()
diffuse device conductances input output = withFrozenCallStack $ withZone "diffuse" $
  withDevice device Read conductances $ \edge ->
    withDevice device Read input $ \field ->
      withDevice device Write output $ \result -> do
        copyArray result field cells
        let add cell amount = peekElemOff result cell >>= pokeElemOff result cell . (+ amount)
            exchange cell neighbour index = do
              difference <- (-) <$> peekElemOff field cell <*> peekElemOff field neighbour
              heat <- (* difference) <$> peekElemOff edge index
              add cell heat >> add neighbour (-heat)
        forCells $ \cell -> do
          when ((cell + 1) `rem` side /= 0) $ exchange cell (cell + 1) (2 * cell)
          when (cell + side < cells) $ exchange cell (cell + side) (2 * cell + 1)

-- | @x = a x + b y@
combine :: HasCallStack => Device -> Double -> Array -> Double -> Array -> IO ()
combine device !a x !b y = withFrozenCallStack $ withZone "combine" $
  withDevice device ReadWrite x $ \xs -> withDevice device Read y $ \ys ->
    forCells $ \cell -> do
      sum' <- (\u v -> a * u + b * v) <$> peekElemOff xs cell <*> peekElemOff ys cell
      pokeElemOff xs cell sum'

dot :: HasCallStack => Device -> Array -> Array -> IO Double
dot device x y = withFrozenCallStack $ withZone "dot" $
  withDevice device Read x $ \xs -> withDevice device Read y $ \ys ->
    foldCells $ \total cell -> (\u v -> total + u * v) <$> peekElemOff xs cell <*> peekElemOff ys cell

forCells :: (Int -> IO ()) -> IO ()
forCells = forM_ [0 .. cells - 1]
{-# INLINE forCells #-}

foldCells :: (Double -> Int -> IO Double) -> IO Double
foldCells visit = from 0 0
  where
    from !cell !total = if cell == cells then pure total else visit total cell >>= from (cell + 1)
{-# INLINE foldCells #-}
