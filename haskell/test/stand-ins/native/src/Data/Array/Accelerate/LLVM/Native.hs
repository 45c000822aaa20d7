{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TemplateHaskellQuotes #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}

module Data.Array.Accelerate.LLVM.Native where

import Control.Concurrent.MVar
import Data.Array.Accelerate.Array.Data (onHost)
import Data.Array.Accelerate.Async (Async, async)
import Data.Array.Accelerate.LLVM.Native.Execute.Scheduler
import Data.Array.Accelerate.Sugar.Array (Arrays, arrayData)
import Data.Array.Accelerate.Trafo.Sharing
import Language.Haskell.TH (ExpQ, appE)
import System.IO.Unsafe (unsafePerformIO)

defaultTarget :: Workers
defaultTarget = unsafePerformIO hire
{-# NOINLINE defaultTarget #-}

-- A kernel ends by scheduling what waits for it, so arrays are made on a worker.
execute :: Workers -> Acc a -> IO a
execute workers program = runOn program (Machine (mapM_ (onHost . arrayData)) afterKernel)
  where
    afterKernel :: IO b -> IO b
    afterKernel work = do
      result <- newEmptyMVar
      schedule workers (Job [pure ()] (Just (schedule workers (Job [putMVar result =<< work] Nothing))))
      takeMVar result

-- Of a program that makes one array of this size.
runQ :: Int -> ExpQ
runQ = runQ' [|unsafePerformIO|] [|defaultTarget|]

runQ' :: ExpQ -> ExpQ -> Int -> ExpQ
runQ' runner target count = runner `appE` ([|execute|] `appE` target `appE` [|from [] count|])

runWith :: Arrays a => Workers -> Acc a -> a
runWith target = unsafePerformIO . execute target

runAsyncWith :: Arrays a => Workers -> Acc a -> IO (Async a)
runAsyncWith target = async . execute target

runNWith :: forall f. Afunction f => Workers -> f -> AfunctionR f
runNWith target = applying (unsafePerformIO . execute target) (afunctionRepr @f)

class RunAsync r where
  type Program r
  start :: Workers -> Program r -> r

instance RunAsync (IO (Async a)) where
  type Program (IO (Async a)) = Acc a
  start target = async . execute target

instance RunAsync r => RunAsync (a -> r) where
  type Program (a -> r) = Acc a -> Program r
  start target function = start target . function . use

runNAsyncWith :: RunAsync r => Workers -> Program r -> r
runNAsyncWith = start

run1 :: Arrays b => (Acc a -> Acc b) -> a -> b
run1 = run1With defaultTarget

run1With :: Arrays b => Workers -> (Acc a -> Acc b) -> a -> b
run1With = runNWith

run1Async :: Arrays b => (Acc a -> Acc b) -> a -> IO (Async b)
run1Async = run1AsyncWith defaultTarget

run1AsyncWith :: Arrays b => Workers -> (Acc a -> Acc b) -> a -> IO (Async b)
run1AsyncWith = runNAsyncWith

stream :: Arrays b => (Acc a -> Acc b) -> [a] -> [b]
stream = streamWith defaultTarget

streamWith :: Arrays b => Workers -> (Acc a -> Acc b) -> [a] -> [b]
streamWith target = map . run1With target
