//! The `slackline` command.

fn main() -> std::process::ExitCode {
    slackline::command()
}
