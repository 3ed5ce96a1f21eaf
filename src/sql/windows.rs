//! Spells named windows out where they are used. DataFusion would drop the name from `OVER (w ORDER BY …)`.

use std::{collections::HashMap, ops::ControlFlow};

use datafusion::sql::sqlparser::ast::{
    Expr, Function, NamedWindowDefinition, NamedWindowExpr, VisitMut, WindowSpec, WindowType, visit_expressions_mut,
};

/// A name that `definitions` lack is left, for a subquery to define or to be refused.
pub fn spell_out(tree: &mut impl VisitMut, definitions: &[NamedWindowDefinition]) {
    let mut named = HashMap::new();
    for NamedWindowDefinition(name, definition) in definitions {
        if let NamedWindowExpr::WindowSpec(window) = definition {
            named.insert(name.value.clone(), completed(window.clone(), &named));
        }
    }
    let _ = visit_expressions_mut(tree, |expression| {
        if let Expr::Function(Function { over: Some(over), .. }) = expression {
            let window = match over.clone() {
                WindowType::WindowSpec(window) => window,
                WindowType::NamedWindow(name) => WindowSpec {
                    window_name: Some(name),
                    partition_by: Vec::new(),
                    order_by: Vec::new(),
                    window_frame: None,
                },
            };
            *over = WindowType::WindowSpec(completed(window, &named));
        }
        ControlFlow::<()>::Continue(())
    });
}

fn completed(own: WindowSpec, named: &HashMap<String, WindowSpec>) -> WindowSpec {
    let Some(base) = own.window_name.as_ref().and_then(|name| named.get(&name.value)).cloned() else { return own };
    WindowSpec {
        window_name: base.window_name,
        partition_by: [base.partition_by, own.partition_by].concat(),
        order_by: [base.order_by, own.order_by].concat(),
        window_frame: own.window_frame.or(base.window_frame),
    }
}
