"""The repeated-runs protocol: do a method's dialogs give a better tracker?"""
