-- | Zones, marks, messages and plots, for Tracy and the recording.
module Accelerate.Monitor.Timeline
  ( withZone
  , emitMark
  , emitMessage
  , emitPlot
  , startTracy
  , viewerAttached
  ) where

import Accelerate.Monitor.Internal.Flag (hook, hookOr)
import Accelerate.Monitor.Internal.Site (namedSiteOf)
import Accelerate.Monitor.Internal.Text (withUtf8, withUtf8Len)
import Accelerate.Monitor.Tracy
import Control.Exception (bracket)
import Control.Monad (when)
import Foreign.C (CBool (..), CString)
import Foreign.Marshal.Utils (toBool)
import GHC.Stack (HasCallStack, callStack)

foreign import ccall unsafe "accmon_timeline_is_on" c_isOn :: IO CBool
foreign import ccall unsafe "accmon_mark" c_mark :: CString -> IO ()
foreign import ccall safe "accmon_tracy_start" c_start :: IO CBool

isListening :: IO Bool
isListening = hookOr False (toBool <$> c_isOn)
{-# INLINE isListening #-}

whenListening :: IO () -> IO ()
whenListening emit = hook (isListening >>= (`when` emit))
{-# INLINE whenListening #-}

-- | Times an action as a zone of this green thread. The zone ends when the
-- action returns, throws or is killed. With no viewer and no recording, the
-- name is not evaluated.
withZone :: HasCallStack => String -> IO a -> IO a
withZone name action = do
  listening <- isListening
  if listening
    then do
      site <- namedSiteOf callStack name
      bracket (emit_zone_begin (fromIntegral site) 1) emit_zone_end (const action)
    else action
{-# INLINE withZone #-}

-- | Names this moment. @accmon diff@ compares two marks of a recording.
emitMark :: String -> IO ()
emitMark name = whenListening (withUtf8 name c_mark)

-- | Logs a line.
emitMessage :: String -> IO ()
emitMessage text = whenListening . withUtf8Len text $ \bytes count -> emit_message bytes count 0

-- | Adds a point to the named plot.
emitPlot :: String -> Double -> IO ()
emitPlot name value = whenListening (withUtf8 name (`emit_plot` value))

-- | Starts serving Tracy as @ACCMON_TRACY=1@ does, and says whether it is being served.
startTracy :: IO Bool
startTracy = hookOr False (toBool <$> c_start)

-- | Whether a Tracy viewer is attached now.
viewerAttached :: IO Bool
viewerAttached = (/= 0) <$> tracy_connected
