//! The name of an output file, in which `%p` stands for the process id and `%%` for `%`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct FileName {
    /// Where the program started; it may change directory before the file is written.
    directory: PathBuf,
    pattern: OsString,
}

impl FileName {
    pub fn new(pattern: &OsStr) -> Result<Self, &'static str> {
        if super::parse_switch(&pattern.to_string_lossy()).is_ok() {
            return Err("expected a file name");
        }
        // No shell expands the tilde in a service file or between quotes.
        let in_home = pattern.as_bytes().strip_prefix(b"~/");
        let (directory, pattern) = match in_home.zip(std::env::var_os("HOME")) {
            Some((rest, home)) => (home.into(), OsStr::from_bytes(rest)),
            None => (std::env::current_dir().unwrap_or_default(), pattern),
        };
        Ok(Self {
            directory,
            pattern: pattern.to_owned(),
        })
    }

    /// Whether each process gets a file of its own.
    pub fn is_per_process(&self) -> bool {
        self.for_process(1) != self.for_process(2)
    }

    pub fn for_process(&self, id: u32) -> PathBuf {
        let mut name = Vec::new();
        let mut rest = self.pattern.as_bytes();
        loop {
            rest = match rest {
                [b'%', b'p', rest @ ..] => {
                    name.extend(id.to_string().bytes());
                    rest
                }
                [byte @ b'%', b'%', rest @ ..] | [byte, rest @ ..] => {
                    name.push(*byte);
                    rest
                }
                [] => return self.directory.join(OsString::from_vec(name)),
            };
        }
    }

    #[must_use]
    pub fn with_suffix(mut self, suffix: &str) -> Self {
        self.pattern.push(suffix);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_percent_p_names_the_process() {
        let name = |pattern: &str| FileName::new(pattern.as_ref()).unwrap();
        assert_eq!(
            name("/a/%p-%%p-%x%p%").for_process(7),
            PathBuf::from("/a/7-%p-%x7%")
        );
        assert!(name("run-%p").is_per_process());
        assert!(!name("run-%%p").is_per_process());
        assert!(name("run").for_process(1).is_absolute());
        assert!(FileName::new("1".as_ref()).is_err());
    }
}
