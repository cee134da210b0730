"""The hardware loops, LOOP_WS and LOOP_CONV_WS, as generators of ordinary commands.

A loop has five phases, each walked by a resumable `Cursor`. Dispatch runs them one after another,
which is program order. The timing model interleaves cursors of its own, as the hardware does.
"""
