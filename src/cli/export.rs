//! `redial export`

use anyhow::Result;

use super::client::Client;
use super::options::Options;
use super::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Include signing keys, hidden headers and other credentials, in plain text
    #[arg(long)]
    with_secrets: bool,
}

pub fn run(args: Args, options: &Options) -> Result<()> {
    let query = format!("with_secrets={}", args.with_secrets);
    // Nothing is printed until all is read, so that a failure leaves no file that looks whole.
    Client::from_options(options)?.list_while("/admin/export", &query, |_| true)?.iter().try_for_each(print)
}
