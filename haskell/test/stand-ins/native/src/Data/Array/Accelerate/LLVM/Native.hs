{-# LANGUAGE CPP #-}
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

type Target = Workers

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

#include "runs.inc"
