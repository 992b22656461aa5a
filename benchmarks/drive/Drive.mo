model Drive "The loop of drive.toml, with control.py written again in Modelica"
  parameter Real dt = 1e-4;
  FmuLoop.Plants.PMSM motor(
    duty_a=duty[1], duty_b=duty[2], duty_c=duty[3], load_torque=load,
    Rs_scale=1, psi_f_scale=1, J_scale=1, Udc_scale=1);
  discrete Real duty[3](each start=0.5, each fixed=true), next_duty[3](each start=0.5, each fixed=true);
  discrete Real speed_integral(start=0, fixed=true), d_integral(start=0, fixed=true), q_integral(start=0, fixed=true);
  discrete Real load(start=0, fixed=true);
protected
  discrete Real c, s, alpha, beta, i_d, i_q, error, demand, i_q_ref, u_d, u_q, m_alpha, m_beta;
equation
  when sample(0, dt) then
    duty = pre(next_duty);
    load = if time > 0.25 - dt/2 then 2 else 0;
    c = cos(4*motor.angle);
    s = sin(4*motor.angle);
    alpha = (2*motor.i_a - motor.i_b - motor.i_c)/3;
    beta = (motor.i_b - motor.i_c)/sqrt(3);
    i_d = c*alpha + s*beta;
    i_q = c*beta - s*alpha;
    error = (if time > 0.01 - dt/2 then 100 else 0) - motor.speed;
    demand = 0.3*error + pre(speed_integral);
    i_q_ref = min(max(demand, -10), 10);
    speed_integral = pre(speed_integral) + (if abs(demand) <= 10 then 25*error*dt else 0);
    d_integral = pre(d_integral) - 628*i_d*dt;
    q_integral = pre(q_integral) + 628*(i_q_ref - i_q)*dt;
    u_d = d_integral - 26.7*i_d - 4*motor.speed*8.5e-3*i_q;
    u_q = q_integral + 26.7*(i_q_ref - i_q) + 4*motor.speed*(8.5e-3*i_d + 0.175);
    m_alpha = (c*u_d - s*u_q)/motor.u_dc;
    m_beta = (s*u_d + c*u_q)/motor.u_dc;
    next_duty = {
      min(max(0.5 + m_alpha, 0), 1),
      min(max(0.5 - m_alpha/2 + sqrt(3)/2*m_beta, 0), 1),
      min(max(0.5 - m_alpha/2 - sqrt(3)/2*m_beta, 0), 1)};
  end when;
end Drive;
