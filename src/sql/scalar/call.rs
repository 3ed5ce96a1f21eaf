//! A call of a function, while its arguments are checked.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{
    casts::widen,
    failure::{Checked, Refusable},
    node::{Context, Node},
    ty::Ty,
    value::{Outcome, Value},
    values::Arguments,
};
use crate::error::Error;

/// How many patterns from a column are kept compiled.
const MAX_REMEMBERED: usize = 256;

/// Names separated by spaces, and what they all mean.
pub type Function = (&'static str, fn(Call) -> Refusable<Node>);

pub struct Call<'a> {
    pub arguments: Vec<Node>,
    pub context: &'a Context,
}

impl Call<'_> {
    pub fn mismatch(&self) -> String {
        let types: Vec<String> = self.arguments.iter().map(|argument| argument.ty.to_string()).collect();
        format!("it does not take ({})", types.join(", "))
    }

    pub fn ty(&self, index: usize) -> Refusable<Ty> {
        self.arguments.get(index).map(|argument| argument.ty.clone()).ok_or_else(|| self.mismatch())
    }

    /// Gives the last of `count` arguments a value, if the call stops just short of it.
    pub fn or(mut self, count: usize, ty: Ty, value: impl Into<Value<'static>>) -> Self {
        if self.arguments.len() + 1 == count {
            self.arguments.push(Node::constant(ty, value.into()));
        }
        self
    }

    pub fn takes(self, types: &[Ty]) -> Refusable<Self> {
        let widened =
            self.arguments.iter().zip(types).map(|(argument, ty)| widen(argument.clone(), ty, self.context).ok());
        let arguments = widened.collect::<Option<_>>().filter(|_| self.arguments.len() == types.len());
        Ok(Self { arguments: arguments.ok_or_else(|| self.mismatch())?, context: self.context })
    }

    pub fn exactly<const N: usize>(self) -> Refusable<[Node; N]> {
        let mismatch = self.mismatch();
        self.arguments.try_into().map_err(|_| mismatch)
    }

    /// The result is NULL if any argument is.
    pub fn gives(
        self,
        ty: Ty,
        apply: impl for<'a> Fn(Arguments<'a>) -> Outcome<'a> + Send + Sync + 'static,
    ) -> Refusable<Node> {
        Ok(Node::strict(self.arguments, ty, apply))
    }

    /// A text argument that must be written in the query. `what` names it.
    pub fn literal(&self, index: usize, what: &str) -> Refusable<&str> {
        match self.arguments.get(index).and_then(Node::known) {
            Some(Value::Text(Cow::Borrowed(text))) => Ok(text),
            _ => Err(format!("the {what} must be a constant text")),
        }
    }

    /// Has `compile` run once for each text of an argument: now if it is constant, so that a fault refuses the query.
    pub fn compiling<T>(
        &self,
        index: usize,
        compile: impl Fn(&str) -> Refusable<T> + Send + Sync + 'static,
    ) -> Refusable<Compiled<T>> {
        Ok(match self.literal(index, "") {
            Ok(text) => Compiled::Constant(compile(text)?.into()),
            Err(_) => Compiled::PerRow(Box::new(compile), Mutex::default()),
        })
    }
}

type Compile<T> = Box<dyn Fn(&str) -> Refusable<T> + Send + Sync>;

pub enum Compiled<T> {
    Constant(Arc<T>),
    PerRow(Compile<T>, Mutex<HashMap<String, Arc<T>>>),
}

impl<T> Compiled<T> {
    #[inline]
    pub fn of(&self, text: &str) -> Checked<Cow<'_, Arc<T>>> {
        let (compile, mut known) = match self {
            Self::Constant(compiled) => return Ok(Cow::Borrowed(compiled)),
            Self::PerRow(compile, known) => (compile, known.lock()),
        };
        if let Some(compiled) = known.get(text) {
            return Ok(Cow::Owned(compiled.clone()));
        }
        // The refusal may quote the text, which is a cell.
        let invalid =
            |why| Error::data("a pattern, path or zone from the data is not valid").with_value(text).with_detail(why);
        let compiled = Arc::new(compile(text).map_err(invalid)?);
        if known.len() == MAX_REMEMBERED {
            known.clear();
        }
        known.insert(text.to_owned(), compiled.clone());
        Ok(Cow::Owned(compiled))
    }
}
