//! A compiled expression: its type, and how to find its values in some rows.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use arrow::array::ArrayRef;

use super::{
    builder,
    failure::{Checked, Failure, Refusable, wrong_type},
    scope::{Evaluated, Scope, Stop},
    ty::Ty,
    value::{Outcome, Value},
    values::{Arguments, Rows, Values, is_none},
};
use crate::table::Spelling;

/// The most rows that are evaluated at once, so that their values stay in the cache.
pub const BATCH_ROWS: usize = 1024;
/// Larger values are worked out again, not kept, so that a plan stays small.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// What all of a query's expressions share.
#[derive(Debug)]
pub struct Context {
    /// How text is read. Its zone is the session's.
    pub spelling: Spelling,
}

/// An expression's values in the rows from `first` on, with NULL where it failed.
pub struct Piece {
    pub first: usize,
    pub array: ArrayRef,
    /// Their rows are counted from `first`.
    pub failures: Vec<(usize, Failure)>,
}

type Run = dyn Fn(&mut Scope, &Rows) -> Evaluated + Send + Sync;

#[derive(Clone)]
pub struct Node {
    pub ty: Ty,
    pub constant: Option<Values>,
    run: Arc<Run>,
}

impl Node {
    pub fn new(ty: Ty, run: impl Fn(&mut Scope, &Rows) -> Evaluated + Send + Sync + 'static) -> Self {
        Self { ty, constant: None, run: Arc::new(run) }
    }

    pub fn of_input(index: usize, ty: Ty) -> Self {
        Self::new(ty, move |scope, _| Ok(scope.inputs[index].clone()))
    }

    pub fn constant(ty: Ty, value: Value) -> Self {
        match builder::constant(value, &ty) {
            Ok(values) => Self::always(ty, values),
            Err(_) => Self::new(ty, |_, _| Err(wrong_type().into())),
        }
    }

    fn always(ty: Ty, values: Values) -> Self {
        Self { constant: Some(values.clone()), ..Self::new(ty, move |_, _| Ok(values.clone())) }
    }

    /// Its value, if that is known before any row.
    pub fn known(&self) -> Option<Value<'_>> {
        self.constant.as_ref().map(|values| values.at(0))
    }

    /// A node that is NULL if any argument is. The arguments after that one are not evaluated.
    pub fn strict(
        arguments: Vec<Self>,
        ty: Ty,
        apply: impl for<'a> Fn(Arguments<'a>) -> Outcome<'a> + Send + Sync + 'static,
    ) -> Self {
        Self::of_columns(arguments, ty, move |scope, ty, all, rows| {
            scope.make(ty, rows, |row| apply(Arguments { all, row }))
        })
    }

    /// The same, for a function that takes its arguments whole, with the rows in which none is NULL.
    pub fn of_columns(
        arguments: Vec<Self>,
        ty: Ty,
        apply: impl Fn(&mut Scope, &Ty, &[Values], &Rows) -> Evaluated + Send + Sync + 'static,
    ) -> Self {
        let is_constant = arguments.iter().all(|argument| argument.constant.is_some());
        let node = Self::new(ty.clone(), move |scope, rows| match run_all(&arguments, scope, rows)? {
            Some((all, rows)) => apply(scope, &ty, &all, &rows),
            None => Ok(Values::null()),
        });
        if is_constant { node.folded() } else { node }
    }

    /// For a node that reads no input. One that fails does so only in the rows that reach it.
    fn folded(self) -> Self {
        let mut scope = Scope::new(Vec::new(), 1);
        match (self.run(&mut scope, &Rows::new_set(1)), scope.finish().1.is_empty()) {
            (Ok(values), true) if values.size() <= MAX_KEPT_BYTES => Self::always(self.ty, values.for_every_row()),
            _ => self,
        }
    }

    /// `apply` is given no NULL.
    pub fn map(self, ty: Ty, apply: impl for<'a> Fn(Value<'a>) -> Outcome<'a> + Send + Sync + 'static) -> Self {
        Self::strict(vec![self], ty, move |arguments| apply(arguments.value(0)))
    }

    /// Evaluates `rows`, and no others.
    pub fn run(&self, scope: &mut Scope, rows: &Rows) -> Evaluated {
        if is_none(rows) { Ok(Values::null()) } else { (self.run)(scope, rows) }
    }

    /// For a node that is used more than once, as in BETWEEN. Nested, such forms would take exponential time.
    pub fn once(self, uses: impl FnOnce(Self) -> Refusable<Self>) -> Refusable<Self> {
        static KEYS: AtomicUsize = AtomicUsize::new(0);
        if self.constant.is_some() {
            return uses(self);
        }
        let key = KEYS.fetch_add(1, Relaxed);
        let body = uses(Self::new(self.ty.clone(), move |scope, _| {
            Ok(scope.bound.iter().rfind(|(bound, _)| *bound == key).ok_or_else(wrong_type)?.1.clone())
        }))?;
        Ok(Self::new(body.ty.clone(), move |scope, rows| {
            let values = self.run(scope, rows)?;
            scope.bound.push((key, values));
            let result = body.run(scope, rows);
            scope.bound.pop();
            result
        }))
    }

    /// Has the failures that no part has claimed name `expression`.
    pub fn named(self, expression: &str) -> Self {
        if self.constant.is_some() {
            return self;
        }
        let expression = Arc::<str>::from(expression);
        Self::new(self.ty.clone(), move |scope, rows| {
            let outer = scope.expression.replace(Arc::clone(&expression));
            let values = self.run(scope, rows);
            scope.expression = outer;
            values
        })
    }

    /// Its values in the `rows` rows of `inputs`, in order. An error is no row's fault, and ends them.
    pub fn evaluate(&self, inputs: &[ArrayRef], rows: usize) -> impl Iterator<Item = Checked<Piece>> {
        let (mut first, mut most) = (0, BATCH_ROWS);
        std::iter::from_fn(move || {
            while first < rows {
                let count = most.min(rows - first);
                match self.piece(inputs, first, count) {
                    Ok(piece) => {
                        first += count;
                        return Some(Ok(piece));
                    }
                    Err(Stop::TooManyRows) => most = count / 2,
                    Err(Stop::Broken(failure)) => {
                        first = rows;
                        return Some(Err(failure));
                    }
                }
            }
            None
        })
    }

    fn piece(&self, inputs: &[ArrayRef], first: usize, count: usize) -> Result<Piece, Stop> {
        let inputs = inputs.iter().map(|input| Values::of(&input.slice(first, count))).collect::<Checked<_>>()?;
        let (mut scope, rows) = (Scope::new(inputs, count), Rows::new_set(count));
        let values = self.run(&mut scope, &rows)?;
        let values = scope.spread(values, &self.ty, &rows)?;
        let (good, failures) = scope.finish();
        Ok(Piece { first, array: values.to_array(&self.ty, &good)?, failures })
    }
}

/// The arguments' values, and the rows in which none is NULL, if there are any.
fn run_all(arguments: &[Node], scope: &mut Scope, rows: &Rows) -> Result<Option<(Vec<Values>, Rows)>, Stop> {
    let (mut all, mut rows, mut bytes) = (Vec::with_capacity(arguments.len()), rows.clone(), 0);
    for argument in arguments {
        let values = argument.run(scope, &rows)?;
        rows = values.filled_among(&rows);
        bytes += values.size();
        if is_none(&rows) || !scope.may_hold(bytes / 2, &rows)? {
            return Ok(None);
        }
        all.push(values);
    }
    Ok(Some((all, rows)))
}

/// For the arguments of a function that takes NULLs. `None` if they are too large together, and the rows have failed.
pub fn run_each(arguments: &[Node], scope: &mut Scope, rows: &Rows) -> Result<Option<Vec<Values>>, Stop> {
    let (mut all, mut bytes) = (Vec::with_capacity(arguments.len()), 0);
    for argument in arguments {
        let values = argument.run(scope, rows)?;
        bytes += values.size();
        if !scope.may_hold(bytes, rows)? {
            return Ok(None);
        }
        all.push(values);
    }
    Ok(Some(all))
}
