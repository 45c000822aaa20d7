{-# LANGUAGE CPP #-}

-- | The cabal flag @hooks@.
--
-- Modules keep their foreign imports to themselves. With the flag off these are
-- dead code, so a program that only reports does not link the runtime.
module Accelerate.Monitor.Internal.Flag (hooksEnabled, hook, hookOr) where

-- | False if the package was built with the flag @-hooks@.
hooksEnabled :: Bool
#ifdef ACCMON_NO_HOOKS
hooksEnabled = False
#else
hooksEnabled = True
#endif
{-# INLINE hooksEnabled #-}

hook :: IO () -> IO ()
hook = hookOr ()
{-# INLINE hook #-}

hookOr :: a -> IO a -> IO a
hookOr off on = if hooksEnabled then on else pure off
{-# INLINE hookOr #-}
