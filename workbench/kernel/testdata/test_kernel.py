"""Holds the installed kernel to Jupyter's own test suite and clients. .ci/steps/notebooks runs it."""

import os
import tempfile
import time
import unittest
from pathlib import Path
from queue import Empty
from typing import Any

import jupyter_kernel_test
import nbclient
import nbformat

NOTEBOOKS = Path(__file__).resolve().parents[3] / "docs" / "notebooks"


class Kernel(jupyter_kernel_test.KernelTests):
    kernel_name = "loupe"
    language_name = "lua"
    file_extension = ".lua"
    code_hello_world = 'print("hello, world")'
    code_stderr = 'io.stderr:write("oops")'
    completion_samples = ({"text": "report.heat", "matches": ["heatmap"]},)
    complete_code_samples = (
        "1",
        "x = 1\nx + 1",
        "for i = 1, 2 do end",
    )
    incomplete_code_samples = (
        "for i = 1, 2 do",
        "report.plot{",
        "1 +",
    )
    invalid_code_samples = ("x = = 1",)
    code_generate_error = 'error("oops")'
    code_execute_result = (
        {"code": "6 * 7", "result": "42"},
        {"code": "local x = 2\nx + 1", "result": "3"},
    )
    code_display_data = (
        {"code": "report.table{ rows = { { 1 } } }", "mime": "text/html"},
        {
            "code": "report.plot{ series = { { y = { 1, 2 } } } }",
            "mime": "image/svg+xml",
        },
        {"code": "report.heatmap{ { 1, 2 } }", "mime": "image/png"},
    )
    supported_history_operations = ("tail",)
    code_inspect_sample = "nn.load"

    def value(self, code: str) -> str:
        self.flush_channels()
        return str(self.execute_helper(code)[1][-1]["content"]["data"]["text/plain"])

    def await_output(self, kind: str) -> dict[str, Any]:
        while (message := self.kc.get_iopub_msg(timeout=30))["msg_type"] != kind:
            pass
        return dict(message["content"])

    def test_an_interrupt_keeps_every_variable(self) -> None:
        self.execute_helper("local before = 1")
        self.kc.execute('local during = 2 print("looping") while true do end')
        self.await_output("stream")
        self.km.interrupt_kernel()
        self.assertEqual(
            self.get_non_kernel_info_reply(30)["content"]["evalue"], "interrupted"
        )
        self.assertEqual(self.value("before + during"), "3")

    def test_long_work_shows_progress_and_can_be_interrupted(self) -> None:
        self.flush_channels()
        self.kc.execute(
            'agents.record{ policy = "cheese", n = 20000, size = 25, ticks = 0 }'
        )
        self.assertIn("left", self.await_output("display_data")["data"]["text/plain"])
        self.km.interrupt_kernel()
        self.assertEqual(
            self.get_non_kernel_info_reply(30)["content"]["evalue"], "interrupted"
        )
        self.assertEqual(self.await_output("error")["evalue"], "interrupted")

    def test_an_error_aborts_the_cells_behind_it(self) -> None:
        self.kc.execute("for i = 1, 1e7 do end error('first')")
        self.kc.execute("ran = true")
        statuses = [
            self.get_non_kernel_info_reply(30)["content"]["status"] for _ in range(2)
        ]
        self.assertEqual(statuses, ["error", "aborted"])
        self.assertEqual(self.value("ran"), "nil")

    def test_a_message_with_another_key_does_nothing(self) -> None:
        session, key = self.kc.session, self.kc.session.key
        session.key = b"another key"
        self.kc.execute("unsigned = true")
        session.key = key
        with self.assertRaises(Empty):
            self.kc.get_shell_msg(timeout=0.3)
        self.assertEqual(self.value("unsigned"), "nil")

    def test_io_read_asks_the_user(self) -> None:
        self.kc.execute("answer = io.read()", allow_stdin=True)
        self.kc.get_stdin_msg(timeout=30)
        self.kc.input("cheese")
        self.get_non_kernel_info_reply(30)
        self.assertEqual(self.value("answer"), "cheese")

    def test_ctrl_d_ends_the_input(self) -> None:
        self.kc.execute("ended = io.read() == nil", allow_stdin=True)
        self.kc.get_stdin_msg(timeout=30)
        self.kc.input("\x04")
        self.get_non_kernel_info_reply(30)
        self.assertEqual(self.value("ended"), "true")

    def test_user_expressions_have_values_or_errors(self) -> None:
        self.kc.execute("x = 6", user_expressions={"good": "x * 7", "bad": "x()"})
        got = self.get_non_kernel_info_reply(30)["content"]["user_expressions"]
        self.assertEqual(got["good"]["data"]["text/plain"], "42")
        self.assertEqual(got["bad"]["status"], "error")

    def test_a_comm_is_closed_at_once(self) -> None:
        content = {"comm_id": "mine", "target_name": "jupyter.widget", "data": {}}
        self.kc.shell_channel.send(self.kc.session.msg("comm_open", content))
        self.assertEqual(self.await_output("comm_close")["comm_id"], "mine")

    def test_the_heart_beats(self) -> None:
        self.kc.hb_channel.unpause()
        time.sleep(1.2)
        self.assertTrue(self.kc.hb_channel.is_beating())


class Notebooks(unittest.TestCase):
    def shown(self, name: str) -> set[str]:
        notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
        nbclient.execute(notebook, timeout=300)
        nbformat.validate(notebook)
        return {
            kind
            for cell in notebook.cells
            for out in cell.get("outputs", [])
            for kind in out.get("data", {})
        }

    def test_maze(self) -> None:
        self.assertLessEqual(
            {"text/html", "image/svg+xml", "image/png"}, self.shown("maze.ipynb")
        )

    def test_language(self) -> None:
        self.assertLessEqual(
            {"text/html", "image/svg+xml"}, self.shown("language.ipynb")
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # for the kernel's runs
        unittest.main()
