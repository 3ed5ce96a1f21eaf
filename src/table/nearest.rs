//! What a misspelt name may have meant.

pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(name, known)).unwrap_or_default()
}
