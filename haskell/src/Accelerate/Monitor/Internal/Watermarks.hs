-- | What an allocating thread does once a watermark has been reached. A hook may
-- neither wait nor call back, so the functions that allocate ask afterwards.
module Accelerate.Monitor.Internal.Watermarks (responding, checkWatermarksOf, checkWatermarks) where

import Accelerate.Monitor.Internal.Flag (hook)
import Control.Exception (bracket_)
import Control.Monad (when)
import Data.IORef
import Data.Map.Strict (Map)
import qualified Data.Map.Strict as Map
import Data.Word (Word32, Word64)
import Foreign.C (CBool (..))
import System.IO.Unsafe (unsafePerformIO)

foreign import ccall unsafe "accmon_any_watermark_reached" c_anyReached :: IO CBool

-- | By watermark: its pool's handle, and the response.
responses :: IORef (Map Word64 (Word32, IO ()))
responses = unsafePerformIO (newIORef Map.empty)
{-# NOINLINE responses #-}

-- | During the last action, threads that allocate in the pool run the first
-- while any watermark is reached.
responding :: Word64 -> Word32 -> IO () -> IO a -> IO a
responding watermark pool response = bracket_ (change (Map.insert watermark (pool, response))) (change (Map.delete watermark))
  where
    change how = atomicModifyIORef' responses (\known -> (how known, ()))

checkWatermarksOf :: Word32 -> IO ()
checkWatermarksOf pool = hook $ do
  reached <- c_anyReached
  when (reached /= 0) (respond (Just pool))
{-# INLINE checkWatermarksOf #-}

-- | Does what 'Accelerate.Monitor.recordAlloc' does for a watermark that has been
-- reached. Call it in a loop whose blocks are reported from elsewhere: from C, by
-- libtorch, or by the hooks of "Accelerate.Monitor.Profile".
checkWatermarks :: IO ()
checkWatermarks = hook $ do
  reached <- c_anyReached
  when (reached /= 0) (respond Nothing)

respond :: Maybe Word32 -> IO ()
respond wanted = mapM_ (\(pool, response) -> when (all (== pool) wanted) response) =<< readIORef responses
{-# NOINLINE respond #-}
