//! What `infer` proposes must convert the same file.

use crate::{read::infer::infer, table::Reading};

use crate::tests::support::{definition, input, run};

/// Each column as `name type`, with its `from` if it has one.
fn proposed(properties: &[&str], text: &str) -> Vec<String> {
    let proposal =
        infer(&Reading::of(&definition("x int", properties)).unwrap(), &input("in.csv"), text.as_bytes()).unwrap();
    let columns: Vec<String> = proposal.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
    let froms: Vec<String> = proposal
        .columns
        .iter()
        .filter_map(|column| Some(format!("column.{}.from={}", column.name, column.from.as_ref()?)))
        .collect();
    let properties: Vec<&str> = froms.iter().map(String::as_str).chain(properties.iter().copied()).collect();
    assert!(!run(&columns.join(", "), &properties, text).rows().is_empty());
    let told = |(column, proposed): (String, &crate::read::infer::ProposedColumn)| {
        proposed.from.iter().fold(column, |told, from| format!("{told} from {from}"))
    };
    columns.into_iter().zip(&proposal.columns).map(told).collect()
}

#[test]
fn types_fit_every_row_and_codes_stay_text() {
    let text = "n,price,ratio,code,Zip,ok,day,at,vague,blank\n\
                1,1.5,1e-3,12,1000001,yes,2024/3/5,2024-03-05,05/03/2024,\n\
                ,12.25,2,007,1500002,no,2024/3/6,2024-03-05 10:00,06/03/2024,\n";
    let types = "n bigint|price decimal(18,2)|ratio double|code string|zip string|ok boolean|day date|at timestamp|vague string|blank string";
    assert_eq!(proposed(&[], text).join("|"), types);
    assert_eq!(proposed(&["date_format=%d/%m/%Y"], text)[8], "vague date");
    assert_eq!(proposed(&[], "at\n2024-03-05 00:00:00\n"), ["at timestamp"]);
    assert_eq!(proposed(&["header=false"], "13101,\"1000001\"\n"), ["column_1 bigint", "column_2 string"]);
}

#[test]
fn awkward_headers_get_a_from() {
    let text = "Report;;;;;\n\n;Order ID;売上;a;a;Price ($)\n0;1;2;3;4;5\n";
    let columns = [
        "column_1 bigint from #1",
        "order_id bigint",
        "column_3 bigint from 売上",
        "a bigint from a#1",
        "a_5 bigint from a#2",
        "price bigint from Price ($)#1",
    ];
    assert_eq!(proposed(&[], text), columns);
}
