//! Cuts one JSON object after another into their values. Most have the keys of the one before, which are then not read again.

use std::ops::Range;

use super::{cause::Cause, json};

/// The last object that was read whole. Any other with the same text between its values is as valid, and has the same keys.
pub struct Shape<K> {
    text: String,
    /// What its user makes of each key, and where in `text` the key stands with all else that precedes its value.
    keys: Vec<(K, Range<usize>)>,
    /// Where the text after the last value starts.
    ending: usize,
    /// In the object that was last cut.
    values: Vec<Range<usize>>,
}

impl<K> Default for Shape<K> {
    fn default() -> Self {
        Self { text: "{}".into(), keys: Vec::new(), ending: 0, values: Vec::new() }
    }
}

impl<K> Shape<K> {
    /// The members that `json::members` gives, with `resolve`'s answer for each key.
    pub fn members<'s, 'j>(
        &'s mut self,
        object: &'j str,
        resolve: &mut dyn FnMut(&str) -> K,
    ) -> Result<impl Iterator<Item = (&'s K, &'j str)> + use<'s, 'j, K>, Cause> {
        if self.follow(object).is_none() {
            self.learn(object, resolve)?;
        }
        Ok(self.keys.iter().zip(&self.values).map(|((key, _), value)| (key, &object[value.clone()])))
    }

    fn follow(&mut self, object: &str) -> Option<()> {
        let (known, mut at) = (self.text.as_bytes(), 0);
        self.values.clear();
        for (_, before) in &self.keys {
            let rest = object.as_bytes()[at..].strip_prefix(&known[before.clone()])?;
            let start = at + before.len();
            at = start + json::bare_value_length(rest)?;
            self.values.push(start..at);
        }
        (object.as_bytes()[at..] == known[self.ending..]).then_some(())
    }

    fn learn(&mut self, object: &str, resolve: &mut dyn FnMut(&str) -> K) -> Result<(), Cause> {
        let members = json::members(object)?;
        object.clone_into(&mut self.text);
        self.keys.clear();
        self.values.clear();
        self.ending = 0;
        for (key, value) in members {
            let start = value.as_ptr().addr() - object.as_ptr().addr();
            self.keys.push((resolve(&key), self.ending..start));
            self.ending = start + value.len();
            self.values.push(start..self.ending);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_reading_each_object_alone_gives() {
        const VALUES: [&str; 14] = [
            "1",
            " 1",
            "1 ",
            "01",
            "1.",
            "\"a\"",
            "\"\\ud800\"",
            "\"\\\"",
            "null",
            "nul",
            "NaN",
            "[1,{}]",
            "1,\"c\":2",
            "",
        ];
        let (mut random, mut shape, mut valid) = (fastrand::Rng::with_seed(1), Shape::default(), 0);
        for _ in 0..20_000 {
            let mut pick =
                |choices: &[&'static str]| choices[random.usize(..choices.len()) * usize::from(random.u8(..3) == 0)];
            let (key, end) = (pick(&["b", "\\u0062", "a"]), pick(&["}", "} ", "", "}}"]));
            let object = format!("{{\"a\":{},\"{key}\":{}{end}", pick(&VALUES), pick(&VALUES));
            let alone = json::members(&object)
                .map(|all| Vec::from_iter(all.into_iter().map(|(key, value)| (key.into_owned(), value))));
            let followed = shape
                .members(&object, &mut str::to_owned)
                .map(|all| Vec::from_iter(all.map(|(key, value)| (key.clone(), value))));
            assert_eq!(followed, alone, "{object}");
            valid += usize::from(alone.is_ok());
        }
        assert!((5000..19_000).contains(&valid), "{valid}");
    }
}
