{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE MagicHash #-}

-- | From a 'CallStack' to the runtime's handle of a call site.
module Accelerate.Monitor.Internal.Site (siteOf, namedSiteOf) where

import Accelerate.Monitor.Internal.Flag (hookOr)
import Accelerate.Monitor.Internal.Runtime ()
import Accelerate.Monitor.Internal.Text (withUtf8)
import Data.Bits ((.&.))
import Data.Word (Word32)
import Foreign.C (CString)
import GHC.Exts (isTrue#, reallyUnsafePtrEquality#)
import GHC.IOArray (IOArray, newIOArray, unsafeReadIOArray, unsafeWriteIOArray)
import GHC.Stack.Types (CallStack (..), SrcLoc (..))
import System.IO.Unsafe (unsafeDupablePerformIO, unsafePerformIO)

foreign import ccall unsafe "accmon_site" c_site :: CString -> Word32 -> CString -> CString -> IO Word32

-- | The innermost call, or 0 for an empty stack.
siteOf :: CallStack -> IO Word32
siteOf stack = hookOr 0 (pure $! pureSiteOf stack)
{-# INLINE siteOf #-}

-- | Pure, so that GHC looks a constant stack up only once.
pureSiteOf :: CallStack -> Word32
pureSiteOf stack = unsafeDupablePerformIO (namedSiteOf stack "")
{-# NOINLINE pureSiteOf #-}

-- | The site of zones called @name@.
namedSiteOf :: CallStack -> String -> IO Word32
namedSiteOf stack name = hookOr 0 $ case thawed stack of
  PushCallStack _ place callers ->
    intern (srcLocFile place) (srcLocStartLine place) (enclosingFunction callers) name
  _ | null name -> pure 0
    | otherwise -> intern "" 0 "" name
{-# INLINE namedSiteOf #-}

thawed :: CallStack -> CallStack
thawed (FreezeCallStack stack) = thawed stack
thawed stack = stack

-- | A stack names it only if it has a @HasCallStack@ constraint of its own.
enclosingFunction :: CallStack -> String
enclosingFunction callers = case thawed callers of
  PushCallStack function _ _ -> function
  _ -> ""

-- | File, line, function, name, and their handle, which is boxed so that returning it allocates nothing.
data Entry = Vacant | Entry !String !Int !String !String {-# NOUNPACK #-} !Word32

-- | Encoding a site's strings costs ten times as much as a hook, so recent sites are kept.
recent :: IOArray Int Entry
recent = unsafePerformIO (newIOArray (0, lastSlot) Vacant)
{-# NOINLINE recent #-}

lastSlot :: Int
lastSlot = 1023

intern :: String -> Int -> String -> String -> IO Word32
intern !file !line !function !name = do
  entry <- unsafeReadIOArray recent slot
  case entry of
    Entry file' line' function' name' site
      | line == line' && same file file' && same function function' && same name name' -> pure site
    _ -> do
      site <- withUtf8 file $ \cFile -> withUtf8 function $ \cFunction ->
        withUtf8 name (c_site cFile (fromIntegral line) cFunction)
      unsafeWriteIOArray recent slot $! Entry file line function name site
      pure site
  where
    slot = line .&. lastSlot

-- | The strings of a call stack are constants, so comparing addresses is nearly always enough.
same :: String -> String -> Bool
same one other = isTrue# (reallyUnsafePtrEquality# one other) || one == other
