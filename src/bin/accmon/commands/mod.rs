//! One module a subcommand, with the input and output that they share.

pub mod check;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod init;
mod inputs;
pub mod output;
pub mod report;
pub mod run;
pub mod shell;
pub mod top;
