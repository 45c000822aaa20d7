{-# LANGUAGE MagicHash #-}

-- | The functions of Accelerate's @Debug.Internal.Tracy@, with the same types.
--
-- Unlike Tracy's own, they may be called when Tracy is off, strings need not
-- outlive a call, and no misuse ends a session. What they emit is recorded too.
-- Arguments that ask for a call stack or a @secure@ call are ignored.
module Accelerate.Monitor.Tracy
  ( -- * The session
    startup_profiler
  , shutdown_profiler
  , tracy_connected

    -- * Zones
  , Zone
  , SrcLoc
  , alloc_srcloc
  , alloc_srcloc_name
  , emit_zone_begin
  , emit_zone_end
  , emit_zone_text
  , emit_zone_name
  , emit_zone_color
  , emit_zone_value
  , fiber_enter
  , fiber_leave

    -- * Memory
  , emit_memory_alloc
  , emit_memory_free
  , emit_memory_alloc_named
  , emit_memory_free_named

    -- * Messages and plots
  , emit_message
  , emit_message_colour
  , emit_message_literal
  , emit_message_literal_colour
  , emit_message_appinfo
  , emit_plot

    -- * Frames
  , emit_frame_mark
  , emit_frame_mark_start
  , emit_frame_mark_end
  , emit_frame_image
  ) where

import Accelerate.Monitor.Internal.Flag (hook, hookOr)
import Accelerate.Monitor.Internal.Task (currentTask)
import Control.Monad (void)
import Data.Int (Int64)
import Data.Word (Word16, Word32, Word64, Word8)
import Foreign.C (CBool (..), CInt (..), CSize (..), CString)
import GHC.Ptr (Ptr (..))

{- HLINT ignore "Use camelCase" -}

-- | An open zone, or 0 when nothing is listening.
type Zone = Word64

-- | A place in the source. It may be used for any number of zones.
type SrcLoc = Word64

-- | Starts serving Tracy, as @ACCMON_TRACY=1@ does.
startup_profiler :: IO ()
startup_profiler = hook (void c_start)

-- | Does nothing: other code may still be reporting, and the last events are sent at exit.
shutdown_profiler :: IO ()
shutdown_profiler = pure ()

-- | 1 while a viewer is attached, else 0.
tracy_connected :: IO CInt
tracy_connected = hookOr 0 c_connected

-- | From a line, a file and a function; each string is followed by its length.
alloc_srcloc :: Word32 -> CString -> CSize -> CString -> CSize -> IO SrcLoc
alloc_srcloc line file fileLength function functionLength =
  hookOr 0 (c_srcloc line file fileLength function functionLength)

-- | 'alloc_srcloc' with a name for its zones.
alloc_srcloc_name :: Word32 -> CString -> CSize -> CString -> CSize -> CString -> CSize -> IO SrcLoc
alloc_srcloc_name line file fileLength function functionLength name nameLength =
  hookOr 0 (c_srclocName line file fileLength function functionLength name nameLength)

-- | Begins a zone of the calling green thread, unless the second argument is 0.
emit_zone_begin :: SrcLoc -> CInt -> IO Zone
emit_zone_begin _ 0 = pure 0
emit_zone_begin site _ = hookOr 0 (c_zoneBegin (fromIntegral site) =<< currentTask)

-- | Ends a zone, from any thread and in any order.
emit_zone_end :: Zone -> IO ()
emit_zone_end zone = hook (c_zoneEnd zone)

-- | Adds a line of text to a zone.
emit_zone_text :: Zone -> CString -> CSize -> IO ()
emit_zone_text zone text count = hook (c_zoneText zone text count)

-- | Renames one zone.
emit_zone_name :: Zone -> CString -> CSize -> IO ()
emit_zone_name zone name count = hook (c_zoneName zone name count)

-- | Colours a zone @0xRRGGBB@.
emit_zone_color :: Zone -> Word32 -> IO ()
emit_zone_color zone colour = hook (c_zoneColour zone colour)

-- | Adds a number to a zone's text.
emit_zone_value :: Zone -> Word64 -> IO ()
emit_zone_value zone value = hook (c_zoneValue zone value)

-- | Does nothing: zones follow their green thread without it.
fiber_enter :: CString -> IO ()
fiber_enter _ = pure ()

-- | Does nothing, like 'fiber_enter'.
fiber_leave :: IO ()
fiber_leave = pure ()

-- | A block enters the pool @local@. No counter moves.
emit_memory_alloc :: Ptr a -> CSize -> CInt -> IO ()
emit_memory_alloc ptr bytes secure = emit_memory_alloc_named ptr bytes secure (Ptr "local"#)

-- | A block leaves the pool @local@.
emit_memory_free :: Ptr a -> CInt -> IO ()
emit_memory_free ptr secure = emit_memory_free_named ptr secure (Ptr "local"#)

-- | A block enters the named pool. No counter moves.
emit_memory_alloc_named :: Ptr a -> CSize -> CInt -> CString -> IO ()
emit_memory_alloc_named ptr bytes _ pool = hook (c_alloc pool ptr (fromIntegral bytes))

-- | A block leaves the named pool.
emit_memory_free_named :: Ptr a -> CInt -> CString -> IO ()
emit_memory_free_named ptr _ pool = hook (c_free pool ptr)

-- | Logs a string of the given length.
emit_message :: CString -> CSize -> CInt -> IO ()
emit_message text count = emit_message_colour text count 0

-- | 'emit_message' in the colour @0xRRGGBB@.
emit_message_colour :: CString -> CSize -> Word32 -> CInt -> IO ()
emit_message_colour text count colour _ = hook (c_message text count colour)

-- | Logs a string that ends in a NUL.
emit_message_literal :: CString -> CInt -> IO ()
emit_message_literal text = emit_message_literal_colour text 0

-- | 'emit_message_literal' in the colour @0xRRGGBB@.
emit_message_literal_colour :: CString -> Word32 -> CInt -> IO ()
emit_message_literal_colour text colour _ = hook (c_messageLiteral text colour)

-- | Adds a line to the description of the program, which every viewer gets.
emit_message_appinfo :: CString -> CSize -> IO ()
emit_message_appinfo text count = hook (c_appInfo text count)

-- | Adds a point to the named plot.
emit_plot :: CString -> Double -> IO ()
emit_plot name value = hook (c_plot name value)

-- | Ends one frame of the named set and begins the next. Null is the main set.
emit_frame_mark :: CString -> IO ()
emit_frame_mark name = hook (c_frameMark name)

-- | Begins a frame of a set that has gaps between its frames.
emit_frame_mark_start :: CString -> IO ()
emit_frame_mark_start name = hook (c_frameStart name)

-- | Ends what 'emit_frame_mark_start' began.
emit_frame_mark_end :: CString -> IO ()
emit_frame_mark_end name = hook (c_frameEnd name)

-- | Attaches RGBA pixels to a frame. Takes a width and a height that are
-- multiples of 4, how many frames ago it was, and whether to flip it.
emit_frame_image :: Ptr Word32 -> Word16 -> Word16 -> Word8 -> CInt -> IO ()
emit_frame_image pixels width height offset flipped = hook (c_frameImage pixels width height offset flipped)

foreign import ccall safe "accmon_tracy_start" c_start :: IO CBool
foreign import ccall unsafe "accmon_tracy_connected" c_connected :: IO CInt
foreign import ccall unsafe "accmon_alloc_srcloc" c_srcloc :: Word32 -> CString -> CSize -> CString -> CSize -> IO SrcLoc
foreign import ccall unsafe "accmon_alloc_srcloc_name"
  c_srclocName :: Word32 -> CString -> CSize -> CString -> CSize -> CString -> CSize -> IO SrcLoc
foreign import ccall unsafe "accmon_zone_begin" c_zoneBegin :: Word32 -> Word64 -> IO Zone
foreign import ccall unsafe "accmon_emit_zone_end" c_zoneEnd :: Zone -> IO ()
foreign import ccall unsafe "accmon_emit_zone_text" c_zoneText :: Zone -> CString -> CSize -> IO ()
foreign import ccall unsafe "accmon_emit_zone_name" c_zoneName :: Zone -> CString -> CSize -> IO ()
foreign import ccall unsafe "accmon_emit_zone_color" c_zoneColour :: Zone -> Word32 -> IO ()
foreign import ccall unsafe "accmon_emit_zone_value" c_zoneValue :: Zone -> Word64 -> IO ()
foreign import ccall unsafe "accmon_track_alloc" c_alloc :: CString -> Ptr a -> Int64 -> IO ()
foreign import ccall unsafe "accmon_remote_memory_free" c_free :: CString -> Ptr a -> IO ()
foreign import ccall unsafe "accmon_emit_message" c_message :: CString -> CSize -> Word32 -> IO ()
foreign import ccall unsafe "accmon_emit_message_literal" c_messageLiteral :: CString -> Word32 -> IO ()
foreign import ccall unsafe "accmon_emit_message_appinfo" c_appInfo :: CString -> CSize -> IO ()
foreign import ccall unsafe "accmon_emit_plot" c_plot :: CString -> Double -> IO ()
foreign import ccall unsafe "accmon_emit_frame_mark" c_frameMark :: CString -> IO ()
foreign import ccall unsafe "accmon_emit_frame_mark_start" c_frameStart :: CString -> IO ()
foreign import ccall unsafe "accmon_emit_frame_mark_end" c_frameEnd :: CString -> IO ()
foreign import ccall unsafe "accmon_emit_frame_image" c_frameImage :: Ptr Word32 -> Word16 -> Word16 -> Word8 -> CInt -> IO ()
