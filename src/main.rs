use std::{env, process::ExitCode};

// One thread is enough for the network. Conversions have their own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if env::var_os("AWS_LAMBDA_RUNTIME_API").is_some() && env::args_os().len() <= 1 {
        hivedrop::run_function().await
    } else {
        hivedrop::run_command().await
    }
}
