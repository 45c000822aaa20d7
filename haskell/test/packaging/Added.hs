-- | Calls a function that the test adds to the Rust sources.
module Main (main) where

-- GHC links again only for a package that the program imports.
import Accelerate.Monitor ()
import Foreign

foreign import ccall "accmon_added" added :: IO Int32

main :: IO ()
main = added >>= print
