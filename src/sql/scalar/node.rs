//! A compiled expression: its type, and how to find its value in a row.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use arrow::array::ArrayRef;

use super::{ty::Ty, value::Value};
use crate::{error::Error, read::text::spans::MAX_RECORD_BYTES, table::Spelling};

/// Larger values are worked out again, not kept, so that a plan stays small.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// The error says why a query is refused.
pub type Refusable<T> = Result<T, String>;
pub type Outcome = Result<Value, Failure>;

/// Why an expression has no value in a row.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// The innermost expression that failed.
    pub expression: Option<Arc<str>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, expression: None }
    }
}

impl From<&str> for Failure {
    fn from(reason: &str) -> Self {
        Error::data(reason).into()
    }
}

/// To be called before a value is made, if its size comes from the data.
pub fn check_size(bytes: usize) -> Result<(), Failure> {
    if bytes <= MAX_RECORD_BYTES { Ok(()) } else { Err("the value would be larger than the limit of 16 MiB".into()) }
}

/// What all of a query's expressions share.
#[derive(Debug)]
pub struct Context {
    /// How text is read. Its zone is the session's.
    pub spelling: Spelling,
}

pub struct Row<'a> {
    pub inputs: &'a [ArrayRef],
    pub index: usize,
    /// Whole columns that nodes have worked out for this batch, each with its node's key.
    pub prepared: RefCell<Vec<(usize, ArrayRef)>>,
    /// The last value of each shared node, with its key and the row that it was for.
    remembered: RefCell<HashMap<usize, (usize, Value)>>,
}

impl<'a> Row<'a> {
    pub fn first_of(inputs: &'a [ArrayRef]) -> Self {
        Self { inputs, index: 0, prepared: RefCell::default(), remembered: RefCell::default() }
    }
}

#[derive(Clone)]
pub struct Node {
    pub ty: Ty,
    pub constant: Option<Value>,
    /// Set if the node is just this input.
    pub input: Option<usize>,
    run: Arc<dyn Fn(&Row) -> Outcome + Send + Sync>,
}

impl Node {
    pub fn new(ty: Ty, run: impl Fn(&Row) -> Outcome + Send + Sync + 'static) -> Self {
        Self { ty, constant: None, input: None, run: Arc::new(run) }
    }

    pub fn constant(ty: Ty, value: Value) -> Self {
        Self { constant: Some(value.clone()), ..Self::new(ty, move |_| Ok(value.clone())) }
    }

    /// A node that is NULL if any argument is.
    pub fn strict(arguments: Vec<Self>, ty: Ty, apply: impl Fn(&[Value]) -> Outcome + Send + Sync + 'static) -> Self {
        let is_constant = arguments.iter().all(|argument| argument.constant.is_some());
        let node = Self::new(ty, move |row| {
            let (mut values, mut bytes) = (Vec::with_capacity(arguments.len()), 0);
            for argument in &arguments {
                let value = argument.run(row)?;
                if value.is_null() {
                    return Ok(Value::Null);
                }
                bytes += value.bytes().len();
                check_size(bytes / 2)?;
                values.push(value);
            }
            let result = apply(&values)?;
            check_size(result.bytes().len()).map(|()| result)
        });
        match is_constant.then(|| node.run(&Row::first_of(&[]))) {
            Some(Ok(value)) if value.size() <= MAX_KEPT_BYTES => Self::constant(node.ty, value),
            _ => node,
        }
    }

    /// `apply` is given no NULL.
    pub fn map(self, ty: Ty, apply: impl Fn(&Value) -> Outcome + Send + Sync + 'static) -> Self {
        Self::strict(vec![self], ty, move |values| apply(&values[0]))
    }

    pub fn run(&self, row: &Row) -> Outcome {
        (self.run)(row)
    }

    /// For a node that is used more than once, as in BETWEEN. Nested, such forms would take exponential time.
    pub fn shared(self) -> Self {
        if self.constant.is_some() || self.input.is_some() {
            return self;
        }
        Self::new(self.ty.clone(), move |row| {
            let key = std::ptr::from_ref(&self).addr();
            if let Some((_, value)) = row.remembered.borrow().get(&key).filter(|(index, _)| *index == row.index) {
                return Ok(value.clone());
            }
            let value = self.run(row)?;
            let mut remembered = row.remembered.borrow_mut();
            if value.size() > MAX_KEPT_BYTES {
                // Only one large value is kept, or many such nodes would fill memory.
                remembered.retain(|_, (_, kept)| kept.size() <= MAX_KEPT_BYTES);
            }
            remembered.insert(key, (row.index, value.clone()));
            Ok(value)
        })
    }

    /// Has the failures that no part has claimed name `expression`.
    pub fn named(self, expression: &str) -> Self {
        if self.constant.is_some() || self.input.is_some() {
            return self;
        }
        let expression = Arc::<str>::from(expression);
        Self::new(self.ty.clone(), move |row| {
            self.run(row).map_err(|failure| Failure {
                expression: failure.expression.or_else(|| Some(expression.clone())),
                error: failure.error,
            })
        })
    }
}
