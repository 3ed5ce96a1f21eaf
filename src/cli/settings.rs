//! `--set`: properties given on the command line.

use clap::Args;

use crate::table::Definition;

#[derive(Args)]
pub struct Settings {
    /// Set a table property, such as hivedrop.encoding=cp932 (the prefix may be left out)
    #[arg(long = "set", value_name = "PROPERTY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected PROPERTY=VALUE")?;
    let is_short = !name.contains('.') || name.starts_with("column.");
    Ok((if is_short { format!("hivedrop.{name}") } else { name.to_owned() }, value.to_owned()))
}

impl Settings {
    pub fn apply(&self, table: &mut Definition) {
        self.settings.iter().for_each(|(name, value)| table.set(name, value));
    }
}
