//! The mock and the sandbox themselves, on which the other tests rely.

use anyhow::Result;
use serde_json::Value;

use crate::mock::{INPUT_TOKENS, Mock, OUTPUT_TOKENS, Reply};
use crate::sandbox;

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_runs_a_scripted_command_and_sees_only_loopback() -> Result<()> {
    sandbox::run(|sandbox| {
        let mock = Mock::start(|request| match request.tool_results()[..] {
            [] => Reply::shell("grep -o '^[^:]*:' /proc/net/dev"),
            [interfaces, ..] => Reply::text(interfaces.trim()),
        })?;

        let output = sandbox
            .command("claude", &mock)
            .args(["--permission-mode=manual", "--allowedTools=Bash", "--output-format=json"])
            .args(["--append-system-prompt=You are under test.", "-p", "List the interfaces."])
            .output()?;

        assert!(output.status.success(), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout)?;
        assert_eq!(report["result"], "lo:");
        assert_eq!(report["usage"]["input_tokens"], 2 * INPUT_TOKENS);
        assert_eq!(report["usage"]["output_tokens"], 2 * OUTPUT_TOKENS);

        let second = mock.wait_for(|request| !request.tool_results().is_empty())?;
        assert!(second.system.contains("You are under test."));
        assert!(second.contains("List the interfaces."));
        assert!(!second.new_text().contains("List the interfaces."));
        Ok(())
    })
}
