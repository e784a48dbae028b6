//! The standard `file` batchlet. `docs/batchlets.md` is its manual.

use batchbox_sdk::plugin::{Batchlet, Plugin};
use batchbox_sdk::{NoSettings, Output, Result, export, open_input, step};

export!(batchlet: Copy, name = "file");

struct Copy;

impl Plugin for Copy {
    type Settings = NoSettings;
    type State = ();
    const NEEDS: &'static [&'static str] = &["input", "output"];

    fn open(_: NoSettings, _: Option<()>) -> Result<Self> {
        Ok(Self)
    }
}

impl Batchlet for Copy {
    fn run(&mut self) -> Result<Option<String>> {
        const BLOCK: u32 = 1 << 20;
        let (mut output, mut bytes) = (Output::new(), 0);
        for file in (0..).map_while(open_input) {
            for offset in (0..file.size()).step_by(BLOCK as usize).take_while(|_| !step::stop_requested()) {
                output.write(file.read(offset, BLOCK))?;
            }
            file.consumed(file.size());
            bytes += file.size();
        }
        output.flush()?;
        step::publish("bytes", &bytes).map(|()| None)
    }
}
