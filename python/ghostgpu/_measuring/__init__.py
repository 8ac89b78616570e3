"""Dry runs, `ghostgpu fit`, reports and traces.

session.py runs inside the measured process, and fit.py in the command that starts one.
"""
