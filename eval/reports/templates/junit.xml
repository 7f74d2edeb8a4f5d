<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="seqport {{ report.precision }} on {{ report.device }}" tests="{{ report.checks | length }}" failures="{{ report.checks | rejectattr('passed') | list | length }}" errors="0">
{% for check in report.checks %}
    <testcase classname="seqport.{{ report.precision }}" name="{{ check.stage }}">
{% if not check.passed %}
      <failure message="{{ check.detail }}">{{ report.verdict }}</failure>
{% endif %}
      <system-out>{{ check.detail }}</system-out>
    </testcase>
{% endfor %}
  </testsuite>
</testsuites>
