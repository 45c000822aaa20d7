{-# LANGUAGE CPP #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TemplateHaskellQuotes #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}

module Data.Array.Accelerate.LLVM.PTX where

import Data.Array.Accelerate.Async (Async, async)
import Data.Array.Accelerate.LLVM.PTX.Context
import Data.Array.Accelerate.LLVM.PTX.Execute.Marshal (getCudaDevicePtr)
import Data.Array.Accelerate.LLVM.PTX.State (createTarget)
import Data.Array.Accelerate.LLVM.PTX.Target
import Data.Array.Accelerate.Sugar.Array (Arrays)
import Data.Array.Accelerate.Trafo.Sharing
import Language.Haskell.TH (ExpQ, appE)
import System.IO.Unsafe (unsafePerformIO)

type Target = PTX

defaultTarget :: PTX
defaultTarget = unsafePerformIO (createTarget 0 "Stand-in" 10000)
{-# NOINLINE defaultTarget #-}

execute :: PTX -> Acc a -> IO a
execute target program = withContext Context (runOn program (Machine bringAll id))
  where
    bringAll arrays = onDevice (mapM_ (getCudaDevicePtr arrays) arrays) target

run :: Arrays a => Acc a -> a
run = unsafePerformIO . execute defaultTarget

runAsync :: Arrays a => Acc a -> IO (Async a)
runAsync = async . execute defaultTarget

runN :: forall f. Afunction f => f -> AfunctionR f
runN = applying (unsafePerformIO . execute defaultTarget) (afunctionRepr @f)

runNAsync :: RunAsync r => Program r -> r
runNAsync = start defaultTarget

runQ'_ :: ExpQ -> (ExpQ -> ExpQ) -> Int -> ExpQ
runQ'_ runner evaluator count = runner `appE` evaluator [|from [] count|]

#include "runs.inc"
