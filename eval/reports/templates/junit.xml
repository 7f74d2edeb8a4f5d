{% from "lines.txt" import changed, pairs %}
<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite name="seqport {{ report.title }}" tests="{{ report.checks | length }}" failures="{{ report.checks | rejectattr('passed') | list | length }}" errors="0" skipped="{{ report.checks | selectattr('skipped') | list | length }}" timestamp="{{ report.run_rows.date[:19] }}">
    <properties>
{% for side, tested in report.tested_by_side.items() %}
      <property name="name.{{ side }}" value="{{ tested.name }}"/>
{% for key, value in tested.notes.items() %}
      <property name="notes.{{ side }}.{{ key }}" value="{{ value }}"/>
{% endfor %}
{% for label, text in tested.release_rows.items() %}
      <property name="tested.{{ side }}.{{ label | replace(' ', '_') }}" value="{{ text }}"/>
{% endfor %}
{% endfor %}
{% for label, text in report.run_rows.items() %}
      <property name="tested.{{ label | replace(' ', '_') }}" value="{{ text }}"/>
{% endfor %}
{% for side, found in report.line_warnings_by_side.items() %}
{% for code, count in found.counts.items() %}
      <property name="warnings.{{ side }}.{{ code }}" value="{{ count }}"/>
{% endfor %}
{% endfor %}
    </properties>
{% for check in report.checks %}
    <testcase classname="seqport.{{ report.precision | default('compare') }}" name="{{ check.stage }}">
{% if check.skipped %}
      <skipped message="{{ check.detail }}"/>
{% elif not check.passed %}
      <failure message="{{ check.detail }}">{{ report.verdict }}
{{ changed(report.lost[:5], "lost", report.labels[report.ranked_by]) | forceescape }}{{ pairs((report.lines_to_show | default([]))[:5]) | forceescape }}</failure>
{% endif %}
      <system-out>{{ check.detail }}</system-out>
    </testcase>
{% endfor %}
    <system-out>{% filter forceescape %}{% include "terminal.txt" %}{% endfilter %}</system-out>
  </testsuite>
</testsuites>
