{% from "lines.txt" import changed, pairs %}
<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="seqport {{ report.title }}" tests="{{ report.checks | length }}" failures="{{ report.checks | rejectattr('passed') | list | length }}" errors="0">
    <properties>
{% for side, (name, notes) in report.releases_by_side.items() %}
      <property name="name.{{ side }}" value="{{ name }}"/>
{% for key, value in notes.items() %}
      <property name="notes.{{ side }}.{{ key }}" value="{{ value }}"/>
{% endfor %}
{% endfor %}
{% for side, found in report.line_warnings_by_side.items() %}
{% for code, count in found.counts.items() %}
      <property name="warnings.{{ side }}.{{ code }}" value="{{ count }}"/>
{% endfor %}
{% endfor %}
    </properties>
{% for check in report.checks %}
    <testcase classname="seqport.{{ report.precision | default('compare') }}" name="{{ check.stage }}">
{% if not check.passed %}
      <failure message="{{ check.detail }}">{{ report.verdict }}
{{ changed(report.lost[:5], "lost", report.labels[report.ranked_by]) | forceescape }}{{ pairs((report.lines_to_show | default([]))[:5]) | forceescape }}</failure>
{% endif %}
      <system-out>{{ check.detail }}</system-out>
    </testcase>
{% endfor %}
    <system-out>{% filter forceescape %}{% include "terminal.txt" %}{% endfilter %}</system-out>
  </testsuite>
</testsuites>
