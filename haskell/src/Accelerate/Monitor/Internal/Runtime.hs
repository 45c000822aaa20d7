{-# LANGUAGE CPP #-}
{-# LANGUAGE TemplateHaskell #-}
{-# OPTIONS_GHC -fobject-code #-}

-- | The object code of this module holds the whole runtime. A module with
-- foreign imports of it imports this one, so that GHCi loads them in order.
module Accelerate.Monitor.Internal.Runtime () where

import Language.Haskell.TH.Syntax

-- Setup.hs writes this.
#include "accmon_runtime.h"

do
  let embed language file = addDependentFile file >> addForeignFilePath language file
  embed RawObject ACCMON_RUNTIME_OBJECT
  mapM_ (embed LangC) ["cbits/endings.c", "cbits/green_threads.c", "cbits/tracy_memory.c"]
  pure []
