//! `--threads` and `--memory`, and a loader that keeps within them.

use clap::Args;

use crate::{load::Loader, memory::Budget};

const MEGABYTES_PER_THREAD: usize = 48;
const MIN_MEGABYTES: usize = 96;

#[derive(Args, Default)]
pub struct Resources {
    /// Threads to convert with [default: one per processor]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Memory for rows in progress, beyond which they wait on disk [default: 48 per thread, and at least 96]
    #[arg(long, value_name = "MB", value_parser = megabytes)]
    memory: Option<usize>,
}

fn megabytes(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(['b', 'i']);
    let (number, unit) = number.strip_suffix('g').map_or((number.trim_end_matches('m'), 1), |number| (number, 1024));
    let size = number.trim().parse::<u32>().ok().map(|number| number as usize * unit);
    size.filter(|size| (8..=1 << 20).contains(size)).ok_or("expected at least 8 megabytes, written like 256 or 2G")
}

impl Resources {
    pub async fn connect(&self) -> Loader {
        Loader::on_aws(self.budget()).await
    }

    pub fn budget(&self) -> Budget {
        let threads =
            self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        Budget::new(
            threads,
            self.memory.unwrap_or(MIN_MEGABYTES.max(MEGABYTES_PER_THREAD * threads)) << 20,
            std::env::temp_dir(),
        )
    }
}
