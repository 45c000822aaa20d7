-- | Text crosses the C ABI as UTF-8, whatever the locale.
module Accelerate.Monitor.Internal.Text (withUtf8, withUtf8Len, peekUtf8) where

import Foreign.C (CSize, CString)
import Foreign.Ptr (nullPtr)
import qualified GHC.Foreign as Foreign
import GHC.IO.Encoding (TextEncoding)
import GHC.IO.Encoding.Failure (CodingFailureMode (RoundtripFailure))
import GHC.IO.Encoding.UTF8 (mkUTF8)

withUtf8 :: String -> (CString -> IO a) -> IO a
withUtf8 = Foreign.withCString utf8 . map encodable

withUtf8Len :: String -> (CString -> CSize -> IO a) -> IO a
withUtf8Len text use =
  Foreign.withCStringLen utf8 (map encodable text) $ \(bytes, count) -> use bytes (fromIntegral count)

-- | Null reads as the empty string.
peekUtf8 :: CString -> IO String
peekUtf8 text
  | text == nullPtr = pure ""
  | otherwise = Foreign.peekCString utf8 text

-- | File names and arguments that the locale could not decode get their bytes back.
utf8 :: TextEncoding
utf8 = mkUTF8 RoundtripFailure

-- | A NUL would cut the text short, and a lone surrogate would throw.
encodable :: Char -> Char
encodable character
  | character == '\0' = '\x2400'
  | isSurrogate && not isUndecodedByte = '\xFFFD'
  | otherwise = character
  where
    isSurrogate = '\xD800' <= character && character <= '\xDFFF'
    isUndecodedByte = '\xDC80' <= character && character <= '\xDCFF'
